"""Start-up, ten times the rows, two cores, and peak memory. Each job has a process of its own."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.feather

import rootrule
from benchmarks.timing import CORES, REPEATS, peak_bytes, side_by_side
from benchmarks.workloads import faults


def run(client, arguments):
    with tempfile.TemporaryDirectory() as folder:
        if arguments.data:
            start_up(folder, arguments.data / "tables" / "steel_plates.csv.gz")
        small, large = Path(folder) / "small", Path(folder) / "large"
        pyarrow.feather.write_feather(faults(arguments.rows), small)
        pyarrow.feather.write_feather(faults(10 * arguments.rows), large)
        for method in ("c45", "association", "auto"):
            (short, _), (long, peak) = (job(path, method, "0", 1) for path in (small, large))
            shared, _ = job(large, method, "0", 2)
            one, two = (job(small, method, "5", cores)[0] for cores in (1, 2))
            print(
                f"{method}: {short:.2f} s. Ten times the rows: {long / short:.1f}x that, "
                f"{peak:.1f}x their Arrow size, {long / shared:.2f}x as fast on two cores. "
                f"With five folds: {one:.1f} s, {one / two:.2f}x as fast on two cores",
                flush=True,
            )


def start_up(folder, path):
    train = ["-m", "rootrule", "train", path, "--target", "fault", "--name", "a", "--store", folder]
    commands = [["-c", "import pandas, numba, scipy.stats"], ["-m", "rootrule", "--help"], train]
    commands += [[*train, "--folds", "0"], [*train, "--method", "c45"]]
    jobs = [lambda c=c: subprocess.check_output([sys.executable, *c]) for c in commands]
    names = ["the imports", "--help", "train", "with no folds", "with c45"]
    timed = zip(names, side_by_side(*jobs), strict=True)
    print("; ".join(f"{name} {seconds:.2f} s" for name, (seconds, _) in timed), flush=True)


def job(path, method, folds, cores):
    command = ["taskset", "-c", ",".join(map(str, CORES[:cores])), sys.executable]
    command += ["-m", "benchmarks.scaling", path, method, folds]
    runs = [map(float, subprocess.check_output(command).split()) for _ in range(REPEATS)]
    return tuple(map(statistics.median, zip(*runs, strict=True)))


def timed_job(path, method, folds):
    """Prints the seconds, and the process's peak memory in Arrow sizes, the table included."""
    table = pa.ipc.open_file(path).read_all()
    options = {"target": "fault", "name": "a", "method": method}
    options |= {"max_depth": 8, "min_leaf": 13} if method == "c45" else {}
    with tempfile.TemporaryDirectory() as store, rootrule.local(store) as client:
        client.train(table[:60_000], **options, folds=0)
        start = time.perf_counter()
        client.train(table, **options, folds=int(folds))
        seconds = time.perf_counter() - start
    print(seconds, peak_bytes() / table.nbytes)


if __name__ == "__main__":
    timed_job(*sys.argv[1:])
