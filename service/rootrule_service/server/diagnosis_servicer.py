"""DiagnosisService."""

from asyncio import to_thread
from collections.abc import AsyncIterator
from functools import partial

from rootrule.schema import Description
from rootrule.v1 import diagnosis_pb2 as pb
from rootrule.v1 import diagnosis_pb2_grpc
from rootrule.wire.chunks import chunks
from rootrule.wire.messages import to_message
from rootrule.wire.records import error_response
from rootrule.wire.rule_sets import serialise
from rootrule.wire.tables import table_chunks, table_from
from rootrule_service.match.tables import diagnose_table
from rootrule_service.server.catalog import Catalog
from rootrule_service.server.host import Service
from rootrule_service.server.rpc import Context, as_error, read_chunks, read_header, rpc
from rootrule_service.server.served import Served


def diagnosis_service(catalog: Catalog) -> Service:
    add = diagnosis_pb2_grpc.add_DiagnosisServiceServicer_to_server
    name = pb.DESCRIPTOR.services_by_name["DiagnosisService"].full_name
    return Service(name, partial(add, DiagnosisServicer(catalog)))


class DiagnosisServicer(diagnosis_pb2_grpc.DiagnosisServiceServicer):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    @rpc
    async def Diagnose(self, request: pb.DiagnoseRequest, context: Context) -> pb.DiagnoseResponse:
        return (await self._served(request.rule_set)).answer(request)

    @rpc
    async def DiagnoseStream(
        self, messages: AsyncIterator[pb.DiagnoseStreamRequest], context: Context
    ) -> AsyncIterator[pb.DiagnoseStreamResponse]:
        async for message in messages:
            request = message.request
            try:
                response = (await self._served(request.rule_set)).answer(request)
            except Exception as failure:
                response = error_response(str(as_error(failure)), request.id)
            yield pb.DiagnoseStreamResponse(response=response)

    @rpc
    async def DiagnoseTable(
        self, requests: AsyncIterator[pb.DiagnoseTableRequest], context: Context
    ) -> AsyncIterator[pb.DiagnoseTableResponse]:
        matcher = (await self._served(await read_header(requests, "rule_set"))).matcher
        upload = await read_chunks(requests)
        answers = await to_thread(lambda: table_chunks(diagnose_table(matcher, table_from(upload))))
        for chunk in answers:
            yield pb.DiagnoseTableResponse(chunk=chunk)

    @rpc
    async def DescribeRuleSet(
        self, request: pb.DescribeRuleSetRequest, context: Context
    ) -> pb.DescribeRuleSetResponse:
        served = await self._served(request.rule_set)
        rule_set = served.rule_set
        description = Description(rule_set.ref, rule_set.schema.target, served.matcher.fields)
        return to_message(description, pb.DescribeRuleSetResponse)

    @rpc
    async def FetchRuleSet(
        self, request: pb.FetchRuleSetRequest, context: Context
    ) -> AsyncIterator[pb.FetchRuleSetResponse]:
        rule_set = (await self._served(request.rule_set)).rule_set
        for chunk in chunks(await to_thread(serialise, rule_set)):
            yield pb.FetchRuleSetResponse(ref=rule_set.ref, chunk=chunk)

    async def _served(self, ref: str) -> Served:
        return self._catalog.ready.get(ref) or await to_thread(self._catalog.load, ref)
