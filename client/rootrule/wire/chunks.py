"""Cuts bytes into pieces that fit gRPC's default 4 MiB limit on a message."""

from collections.abc import Iterator

MESSAGE_BYTES = 4_000_000
CHUNK_BYTES = 1 << 20


def chunks(data: bytes | memoryview) -> Iterator[bytes]:
    for start in range(0, len(data), CHUNK_BYTES):
        yield bytes(data[start : start + CHUNK_BYTES])
