"""Refuses calls when too many are waiting.

A diagnosis runs on the event loop, so the calls behind it wait unseen inside gRPC, and its
`maximum_concurrent_rpcs` is never reached. Now and then, the loop therefore stops answering and
takes in all that wait. That counts them.
"""

import asyncio
from time import monotonic

from rootrule.errors import LimitExceeded

_CALLS_BETWEEN_COUNTS = 256
_QUIET_TURNS = 25
_LONGEST_COUNT_SECONDS = 0.5


class Admission:
    def __init__(self, most_waiting: int) -> None:
        self._most_waiting = most_waiting
        self._arrivals = 0
        self._count: asyncio.Task[None] | None = None

    async def wait_turn(self) -> None:
        self._arrivals += 1
        if self._count is None:
            if self._arrivals < _CALLS_BETWEEN_COUNTS:
                return
            self._arrivals, self._count = 1, asyncio.create_task(self._take_in())
        if self._arrivals > self._most_waiting:
            raise LimitExceeded(
                f"The server is overloaded: {self._most_waiting:,} calls are waiting. Try again "
                "shortly, or add replicas."
            )
        await asyncio.shield(self._count)

    async def _take_in(self) -> None:
        deadline, quiet = monotonic() + _LONGEST_COUNT_SECONDS, 0
        while quiet < _QUIET_TURNS and monotonic() < deadline:
            before = self._arrivals
            await asyncio.sleep(0)
            quiet = quiet + 1 if self._arrivals == before else 0
        self._arrivals, self._count = 0, None
