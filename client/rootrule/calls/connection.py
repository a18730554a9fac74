"""The channels to the services, and the ways of calling over them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, Self, TypeVar

import grpc

from rootrule.channel import CHANNEL_OPTIONS, DEFAULT_TIMEOUT, call_metadata, translated
from rootrule.errors import Error, InvalidInput
from rootrule.jobs import Job, OnProgress
from rootrule.v1 import training_pb2
from rootrule.v1.diagnosis_pb2_grpc import DiagnosisServiceStub
from rootrule.v1.store_pb2_grpc import RuleStoreServiceStub
from rootrule.v1.training_pb2_grpc import TrainingServiceStub

T = TypeVar("T")


class Connection:
    def __init__(
        self,
        address: str | None,
        diagnosis: str | None = None,
        *,
        token: str | None = None,
        author: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        on_close: Callable[[], None] = lambda: None,
    ) -> None:
        self.address = address or diagnosis or ""
        self.diagnosis_address = diagnosis or self.address
        if not self.address:
            raise InvalidInput('Give the address of a server, such as "localhost:50051".')
        self._channels = {
            target: grpc.insecure_channel(target, CHANNEL_OPTIONS)
            for target in {self.address, self.diagnosis_address}
        }
        self._training = TrainingServiceStub(self._channels[self.address])
        self._store = RuleStoreServiceStub(self._channels[self.address])
        self._diagnosis = DiagnosisServiceStub(self._channels[self.diagnosis_address])
        self._metadata = call_metadata(token, author)
        self._timeout = timeout
        self._on_close = on_close

    def close(self) -> None:
        for channel in self._channels.values():
            channel.close()
        self._on_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: Callable[..., T], request: object) -> T:
        with translated(self.address):
            return method(request, self._timeout, self._metadata)

    def _stream(self, method: Callable[..., Iterable[T]], request: object) -> list[T]:
        with translated(self.address):
            return list(method(request, self._timeout, self._metadata))

    def _upload(self, method: Callable[..., Any], header: object, *parts: Iterable[object]) -> str:
        """Returns the id of the job that it starts."""
        with translated(self.address):
            return str(method(chain([header], *parts), metadata=self._metadata).job.id)

    def _job(self, id: str, collect: Callable[[training_pb2.Job], T]) -> Job[T]:
        return Job(id, self._training, self.address, self._metadata, collect)


def table_parts(request: Callable[..., T], data: Any, field: str = "chunk") -> Iterator[T]:
    """Reads the data at once, so that its errors reach the caller."""
    from rootrule.reading import read_table
    from rootrule.wire.tables import table_chunks

    return (request(**{field: chunk}) for chunk in table_chunks(read_table(data)))


def wait(job: Job[T], on_progress: OnProgress | None) -> T:
    try:
        return job.result(on_progress=on_progress)
    except KeyboardInterrupt:
        with suppress(Error):
            job.cancel()
        raise
