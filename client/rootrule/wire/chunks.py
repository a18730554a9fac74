"""Cuts bytes into pieces that fit gRPC's default 4 MiB limit on a message."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

MESSAGE_BYTES = 4_000_000
CHUNK_BYTES = 1 << 20


def chunks(data: bytes | memoryview) -> Iterator[bytes]:
    for start in range(0, len(data), CHUNK_BYTES):
        yield bytes(data[start : start + CHUNK_BYTES])


@dataclass(frozen=True)
class Parts(Generic[T]):
    """Bytes as the messages of an upload. They can be sent again."""

    request: Callable[..., T]
    field: str
    data: bytes | memoryview

    def __iter__(self) -> Iterator[T]:
        return (self.request(**{self.field: chunk}) for chunk in chunks(self.data))
