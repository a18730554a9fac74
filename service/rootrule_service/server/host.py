"""Runs gRPC servers on an event loop in a thread of their own."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, NamedTuple, TypeVar

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from rootrule.errors import Unavailable
from rootrule_service.server.auth import TokenCheck

T = TypeVar("T")

LOOPBACK = "127.0.0.1"

# Left on, two servers could share a port without a word.
_OPTIONS = (("grpc.so_reuseport", 0),)


class Service(NamedTuple):
    name: str
    add_to: Callable[[grpc.aio.Server], None]


class Host:
    def __init__(self, token: str | None) -> None:
        self._interceptors = [TokenCheck(token)] if token else []
        self._servers: list[tuple[grpc.aio.Server, health.aio.HealthServicer]] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="rootrule", daemon=True)
        self._thread.start()

    def listen(self, port: int, services: Sequence[Service]) -> str:
        """Starts a server, and returns its address."""
        return self._run(self._listen(port, services))

    def stop(self, grace: float) -> None:
        """Gives the calls under way `grace` seconds to end."""
        self._run(self._stop(grace))
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self, port: int, services: Sequence[Service]) -> str:
        server = grpc.aio.server(interceptors=self._interceptors, options=_OPTIONS)
        checks = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        for service in services:
            service.add_to(server)
            await checks.set(service.name, health_pb2.HealthCheckResponse.SERVING)
        names = [service.name for service in services]
        reflection.enable_server_reflection(
            [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
        )
        try:
            bound = server.add_insecure_port(f"{LOOPBACK}:{port}")
        except RuntimeError:
            raise Unavailable(f"Port {port} is in use, or not allowed. Choose another.") from None
        await server.start()
        self._servers.append((server, checks))
        return f"{LOOPBACK}:{bound}"

    async def _stop(self, grace: float) -> None:
        for _, checks in self._servers:
            await checks.enter_graceful_shutdown()
        await asyncio.gather(*(server.stop(grace) for server, _ in self._servers))
        leftovers = asyncio.all_tasks() - {asyncio.current_task()}
        for task in leftovers:
            task.cancel()
        await asyncio.gather(*leftovers, return_exceptions=True)
