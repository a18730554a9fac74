"""Times a job beside its peer."""

import os
import re
import statistics
import time
from pathlib import Path

REPEATS = 3
CORES = sorted(os.sched_getaffinity(0))


def pin_to_one_core():
    """Call before any thread starts, since threads inherit it."""
    os.sched_setaffinity(0, CORES[:1])


def side_by_side(*jobs, repeats=REPEATS):
    """Runs the jobs in turn, several times. Returns each one's median seconds and last result."""
    seconds, results = [[] for _ in jobs], [None] * len(jobs)
    for _ in range(repeats):
        for at, job in enumerate(jobs):
            results[at] = None
            start = time.perf_counter()
            results[at] = job()
            seconds[at].append(time.perf_counter() - start)
    return list(zip(map(statistics.median, seconds), results, strict=True))


def ratio(ours, peer, theirs):
    return f"{ours:.3g} s, {peer} {theirs:.3g} s ({theirs / ours:.1f}x)"


def peak_bytes():
    """Of this process. getrusage would count its parent's too."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def print_times(title, jobs):
    """Runs each of the named jobs once."""
    print(f"{title}:", end="")
    for name, job in jobs.items():
        ((seconds, _),) = side_by_side(job, repeats=1)
        print(f" {name} {seconds:.3g};", end="", flush=True)
    print()
