"""RuleStoreService."""

from asyncio import to_thread
from collections.abc import AsyncIterator
from datetime import UTC
from functools import partial

from rootrule.v1 import store_pb2 as pb
from rootrule.v1 import store_pb2_grpc
from rootrule.wire.chunks import chunks
from rootrule.wire.messages import to_message
from rootrule_service.exchange.formats import export
from rootrule_service.exchange.sql import QueryOptions
from rootrule_service.report.page import render
from rootrule_service.server import work
from rootrule_service.server.desk import Desk
from rootrule_service.server.host import Service
from rootrule_service.server.rpc import Context, author, read_header, read_parts, rpc
from rootrule_service.store.compare import compare
from rootrule_service.store.history import in_force
from rootrule_service.store.refs import PRODUCTION, Ref
from rootrule_service.store.store import Store


def store_service(store: Store, desk: Desk) -> Service:
    add = store_pb2_grpc.add_RuleStoreServiceServicer_to_server
    name = pb.DESCRIPTOR.services_by_name["RuleStoreService"].full_name
    return Service(name, partial(add, StoreServicer(store, desk)))


class StoreServicer(store_pb2_grpc.RuleStoreServiceServicer):
    def __init__(self, store: Store, desk: Desk) -> None:
        self._store = store
        self._desk = desk

    @rpc
    async def GetRuleSet(
        self, request: pb.GetRuleSetRequest, context: Context
    ) -> AsyncIterator[pb.GetRuleSetResponse]:
        exact, payload = await to_thread(self._store.payload, Ref.parse(request.ref))
        for chunk in chunks(payload):
            yield pb.GetRuleSetResponse(ref=str(exact), chunk=chunk)

    @rpc
    async def ListRuleSets(
        self, request: pb.ListRuleSetsRequest, context: Context
    ) -> AsyncIterator[pb.ListRuleSetsResponse]:
        for info in await to_thread(self._store.names):
            yield pb.ListRuleSetsResponse(name=to_message(info, pb.NameInfo))

    @rpc
    async def ListVersions(
        self, request: pb.ListVersionsRequest, context: Context
    ) -> AsyncIterator[pb.ListVersionsResponse]:
        for info in await to_thread(self._store.versions, request.name):
            yield pb.ListVersionsResponse(version=to_message(info, pb.VersionInfo))

    @rpc
    async def DiffRuleSets(
        self, request: pb.DiffRuleSetsRequest, context: Context
    ) -> pb.DiffRuleSetsResponse:
        old = await to_thread(self._store.get, Ref.parse(request.old))
        new = await to_thread(self._store.get, Ref.parse(request.new))
        return to_message(await to_thread(compare, old, new), pb.DiffRuleSetsResponse)

    @rpc
    async def MoveAlias(
        self, request: pb.MoveAliasRequest, context: Context
    ) -> pb.MoveAliasResponse:
        ref, alias = Ref.parse(request.ref), request.alias or PRODUCTION
        event = await to_thread(self._store.promote, ref, alias, request.force, author(context))
        return pb.MoveAliasResponse(event=to_message(event, pb.Event))

    @rpc
    async def RollBack(self, request: pb.RollBackRequest, context: Context) -> pb.RollBackResponse:
        alias = request.alias or PRODUCTION
        event = await to_thread(self._store.rollback, request.name, alias, author(context))
        return pb.RollBackResponse(event=to_message(event, pb.Event))

    @rpc
    async def Retire(self, request: pb.RetireRequest, context: Context) -> pb.RetireResponse:
        await to_thread(self._store.retire, request.name, author(context))
        return pb.RetireResponse()

    @rpc
    async def GetHistory(
        self, request: pb.GetHistoryRequest, context: Context
    ) -> AsyncIterator[pb.GetHistoryResponse]:
        events = await to_thread(self._store.history, request.name)
        if request.HasField("at"):
            events = in_force(events, request.at.ToDatetime(tzinfo=UTC))
        for event in events:
            yield pb.GetHistoryResponse(event=to_message(event, pb.Event))

    @rpc
    async def ExportRuleSet(
        self, request: pb.ExportRuleSetRequest, context: Context
    ) -> AsyncIterator[pb.ExportRuleSetResponse]:
        rule_set = await to_thread(self._store.get, Ref.parse(request.ref))
        query = QueryOptions(request.dialect, request.table, list(request.columns))
        for chunk in chunks((await to_thread(export, rule_set, request.format, query)).encode()):
            yield pb.ExportRuleSetResponse(chunk=chunk)

    @rpc
    async def ImportRuleSet(
        self, requests: AsyncIterator[pb.ImportRuleSetRequest], context: Context
    ) -> pb.ImportRuleSetResponse:
        header: pb.ImportHeader = await read_header(requests, "header")

        async def receive() -> work.Work:
            parts = await read_parts(requests)
            source = header.source[:255]
            return partial(work.import_rules, parts["chunk"], parts["document_chunk"], source)

        job = await self._desk.start_version("import", header, b"", receive, context)
        return pb.ImportRuleSetResponse(job=job)

    @rpc
    async def RenderReport(
        self, request: pb.RenderReportRequest, context: Context
    ) -> AsyncIterator[pb.RenderReportResponse]:
        rule_set = await to_thread(self._store.get, Ref.parse(request.ref))
        summary = await to_thread(self._store.summary, Ref.parse(rule_set.ref))
        for chunk in chunks((await to_thread(render, rule_set, summary)).encode()):
            yield pb.RenderReportResponse(chunk=chunk)
