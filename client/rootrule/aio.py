"""The diagnosis calls, for asyncio."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from typing import TYPE_CHECKING, Any, Self, cast

import grpc

from rootrule import diagnosing
from rootrule.channel import CHANNEL_OPTIONS, DEFAULT_TIMEOUT, call_metadata, translated
from rootrule.diagnosis import Diagnosis
from rootrule.errors import InvalidInput
from rootrule.schema import Description
from rootrule.v1 import diagnosis_pb2 as pb
from rootrule.v1.diagnosis_pb2_grpc import DiagnosisServiceStub
from rootrule.wire.messages import from_message
from rootrule.wire.records import Record, diagnose_request, diagnosis_from

if TYPE_CHECKING:
    import pandas as pd

    from rootrule.v1.diagnosis_pb2_grpc import DiagnosisServiceAsyncStub


def connect(
    address: str | None = None,
    *,
    diagnosis: str | None = None,
    token: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> AsyncClient:
    """Connects to a diagnosis service. Takes the same addresses as `rootrule.connect`."""
    target = diagnosis or address
    if not target:
        raise InvalidInput('Give the address of a server, such as "localhost:50052".')
    return AsyncClient(target, token, timeout)


class AsyncClient:
    """Each method is as on `rootrule.Client`. Create and use it within one event loop."""

    def __init__(self, address: str, token: str | None, timeout: float) -> None:
        self.address = address
        self._channel = grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
        self._stub = cast("DiagnosisServiceAsyncStub", DiagnosisServiceStub(self._channel))
        self._metadata = call_metadata(token)
        self._timeout = timeout

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def diagnose(self, ref: str, record: Record, *, id: str = "") -> Diagnosis:
        request = diagnose_request(ref, record, id)
        with translated(self.address):
            call = self._stub.Diagnose(request, timeout=self._timeout, metadata=self._metadata)
            return diagnosis_from(await call)

    async def diagnose_stream(
        self, ref: str, records: Iterable[Record] | AsyncIterable[Record]
    ) -> AsyncIterator[Diagnosis]:
        stream = diagnosing.RecordStream(ref)
        failures: list[Exception] = []

        async def requests() -> AsyncIterator[pb.DiagnoseStreamRequest]:
            # gRPC runs this in a task of its own, and would hide the caller's exception.
            try:
                if isinstance(records, AsyncIterable):
                    async for record in records:
                        yield stream.request(record)
                else:
                    for record in records:
                        yield stream.request(record)
            except Exception as failure:
                failures.append(failure)

        call = self._stub.DiagnoseStream(requests(), metadata=self._metadata)
        try:
            with translated(self.address):
                async for response in call:
                    yield stream.diagnosis(response)
        finally:
            call.cancel()
        if failures:
            raise failures[0]

    async def diagnose_table(self, ref: str, data: Any) -> pd.DataFrame:
        if diagnosing.is_uneven(data):
            exact = (await self.describe(ref)).ref
            return diagnosing.frame_of([a async for a in self.diagnose_stream(exact, data)], exact)
        requests = await asyncio.to_thread(diagnosing.table_requests, ref, data)
        with translated(self.address):
            call = self._stub.DiagnoseTable(requests, metadata=self._metadata)
            responses = [response async for response in call]
        return await asyncio.to_thread(diagnosing.answer_frame, responses, data)

    async def describe(self, ref: str) -> Description:
        request = pb.DescribeRuleSetRequest(rule_set=str(ref))
        with translated(self.address):
            response = await self._stub.DescribeRuleSet(
                request, timeout=self._timeout, metadata=self._metadata
            )
        return from_message(response, Description)
