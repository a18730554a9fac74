"""What the servicers share: errors as gRPC statuses, the caller's name, and uploads."""

import functools
import inspect
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar, cast
from urllib.parse import quote

import grpc

from rootrule.channel import AUTHOR_KEY
from rootrule.errors import Error, InvalidInput, LimitExceeded

F = TypeVar("F", bound=Callable[..., Any])
Context = grpc.aio.ServicerContext[Any, Any]

MOST_UPLOAD_BYTES = 8 << 30

# Error text travels percent-encoded in metadata, and past 8 KiB gRPC drops it.
_MOST_ENCODED_DETAILS = 6000

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"

_log = logging.getLogger(__name__)


def as_error(failure: BaseException) -> Error:
    """A fault of ours is logged in full, and reaches the caller as a short message."""
    if isinstance(failure, Error):
        return failure
    if isinstance(failure, MemoryError):
        return LimitExceeded("The server ran out of memory. Use fewer rows or columns.")
    _log.error("Unexpected failure", exc_info=failure)
    return Error(f"Rootrule failed unexpectedly ({type(failure).__name__}). Its log has the cause.")


def rpc(method: F) -> F:
    """Ends the call with the status of any error that a servicer's method raises."""

    @functools.wraps(method)
    async def answering(self: object, request: object, context: Context) -> object:
        try:
            return await method(self, request, context)
        except Exception as failure:
            return await _abort(context, failure)

    @functools.wraps(method)
    async def streaming(self: object, request: object, context: Context) -> AsyncIterator[object]:
        try:
            async for response in method(self, request, context):
                yield response
        except Exception as failure:
            await _abort(context, failure)

    return cast(F, streaming if inspect.isasyncgenfunction(method) else answering)


def author(context: Context) -> str:
    metadata = dict(tuple(context.invocation_metadata() or ()))
    name = cast(bytes, metadata.get(AUTHOR_KEY, b"")).decode(errors="replace")
    return "".join(filter(str.isprintable, name))[:100] or "unknown"


async def read_header(requests: AsyncIterator[Any], field: str) -> Any:
    first = await anext(requests, None)
    if first is None or first.WhichOneof("part") != field:
        raise InvalidInput(f"The first message of the upload must hold `{field}`.")
    return getattr(first, field)


async def read_parts(requests: AsyncIterator[Any], *needed: str) -> dict[str, bytearray]:
    """The joined chunks of each field. All but a document are tables."""
    parts = defaultdict(bytearray, {field: bytearray() for field in needed})
    async for request in requests:
        field = request.WhichOneof("part") or ""
        if not field.endswith("chunk"):
            raise InvalidInput("After its first message, an upload must hold only chunks.")
        parts[field] += getattr(request, field)
        if sum(map(len, parts.values())) > MOST_UPLOAD_BYTES:
            raise LimitExceeded("The table is larger than 8 GB. Send fewer rows or columns.")
    # gRPC ends a cancelled upload as it does a whole one, and Arrow would read what came.
    for field in parts.keys() - {"document_chunk"}:
        if not parts[field].endswith(_END_OF_STREAM):
            raise InvalidInput(
                "The upload is not a whole Arrow IPC stream: it lacks the end marker."
            )
    return parts


async def read_chunks(requests: AsyncIterator[Any]) -> bytearray:
    return (await read_parts(requests, "chunk"))["chunk"]


async def _abort(context: Context, failure: Exception) -> Any:
    error = as_error(failure)
    details = str(error)
    while len(quote(details, safe=" ',.:")) > _MOST_ENCODED_DETAILS:
        details = details[: len(details) * 3 // 4] + "…"
    await context.abort(grpc.StatusCode[error.code], details)
