"""Shares large work among the cores. Kernels run without the GIL, so threads are enough."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import psutil
from threadpoolctl import threadpool_limits

T = TypeVar("T")

_FEWEST_CELLS = 1_000_000
"""On a smaller table, most of the time is Python's, and threads would only wait for each other."""
_MOST_THREADS = 4
"""Each may hold a copy of the encoded table."""


@contextmanager
def results_of(tasks: Sequence[Callable[[], T]], cells: int) -> Iterator[Iterator[T]]:
    """In order. `cells` is the size of the table. Leaving early drops the tasks that still wait."""
    threads = min(_cores(), _MOST_THREADS, len(tasks)) if cells >= _FEWEST_CELLS else 1
    if threads < 2:
        yield (task() for task in tasks)
        return
    pool = ThreadPoolExecutor(threads, "rootrule-learn")
    try:
        # BLAS would otherwise keep a thread spinning on every core.
        with threadpool_limits(1, "blas"):
            yield pool.map(lambda task: task(), tasks)
    finally:
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    process = psutil.Process()
    # macOS has no affinity.
    return (
        len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
    )
