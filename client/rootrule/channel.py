"""What every call shares: channel settings, credentials, and the meaning of a failure."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import grpc

from rootrule.errors import Error, Timeout, Unavailable, error_for

AUTHOR_KEY = "rootrule-author-bin"
DEFAULT_TIMEOUT = 30.0

CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    # A plant's web proxy is not the way to a plant's servers.
    ("grpc.enable_http_proxy", 0),
    # The default lets the wait grow to two minutes, long after a server is back.
    ("grpc.max_reconnect_backoff_ms", 1000),
)

Metadata = tuple[tuple[str, str | bytes], ...]


def call_metadata(token: str | None, author: str | None = None) -> Metadata:
    if author is None:
        # A container's user often has no name.
        with suppress(KeyError, OSError):
            author = getpass.getuser()
    named: Metadata = ((AUTHOR_KEY, os.fsencode(author or "")),)
    return (*named, ("authorization", f"Bearer {token}")) if token else named


@contextmanager
def translated(address: str) -> Iterator[None]:
    """Turns gRPC's failures into Rootrule's errors."""
    try:
        yield
    except grpc.RpcError as failure:
        raise _error(failure.code(), failure.details() or "", address) from None
    except (ValueError, grpc.aio.UsageError) as failure:
        if "closed" not in str(failure):
            raise
        raise Unavailable("This client is closed. Use it inside its `with` block.") from None


def _error(code: grpc.StatusCode, details: str, address: str) -> Error:
    match code:
        case grpc.StatusCode.UNAVAILABLE:
            return Unavailable(
                f"Rootrule at {address} is unavailable. Check the address, and that "
                f"`rootrule serve` is running there. The cause: {details}"
            )
        case grpc.StatusCode.UNIMPLEMENTED:
            return Unavailable(
                f"The server at {address} does not offer this call. Training and diagnosis may "
                "run apart: give both addresses, with connect(training, diagnosis=...) or with "
                "--server and --diagnosis-server."
            )
        case grpc.StatusCode.DEADLINE_EXCEEDED:
            return Timeout(f"{address} did not answer in time. Try again, or raise the timeout.")
        case _:
            return error_for(code.name, details)
