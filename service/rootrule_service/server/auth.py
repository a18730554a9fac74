"""Lets in only the callers that have the server's token."""

import hmac
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from rootrule_service.server.rpc import Context


class TokenCheck(grpc.aio.ServerInterceptor):
    """Guards all but the health checks."""

    def __init__(self, token: str) -> None:
        self._expected = f"Bearer {token}".encode()

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        given = str(dict(handler_call_details.invocation_metadata).get("authorization", ""))
        is_probe = handler_call_details.method.startswith("/grpc.health.v1.Health/")
        if is_probe or hmac.compare_digest(given.encode(), self._expected):
            return await continuation(handler_call_details)
        return grpc.stream_stream_rpc_method_handler(_refuse)


async def _refuse(_: object, context: Context) -> None:
    await context.abort(
        grpc.StatusCode.UNAUTHENTICATED,
        "The token is missing or wrong. Give the server's, as token= or in ROOTRULE_TOKEN.",
    )
