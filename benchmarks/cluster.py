"""A table larger than two Dask workers' memory, whole and with a worker killed."""

import os
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

import rootrule
from benchmarks.timing import CORES, pin_to_one_core
from benchmarks.workloads import faults
from tests.cluster import dask_cluster
from tests.processes import Server

MEMORY, PIECE_ROWS = 800 << 20, 200_000


def run(client, arguments):
    os.sched_setaffinity(0, CORES)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch) / "faults").mkdir()
        size = 0
        while size < 2.1 * MEMORY:
            piece = pa.table(faults(PIECE_ROWS, seed=size))
            pyarrow.parquet.write_table(
                piece, folder / f"{size}.parquet", compression="none", use_dictionary=False
            )
            size += piece.nbytes
        with dask_cluster(scratch, MEMORY) as (dask, workers):
            settings = {"dask_scheduler": dask.scheduler.address, "data_location": folder}
            with Server("training", scratch, **settings) as server:
                whole, killed = (train(server, folder, doomed) for doomed in ([], workers[:1]))
    pin_to_one_core()
    print(f"{whole.provenance.rows:,} rows, {size >> 20:,} MiB; each worker has {MEMORY >> 20} MiB")
    print(f"{len(whole.rules)} leaves; the same tree both times: {whole.tree == killed.tree}")


def train(server, folder, doomed):
    def kill_midway(job):
        for worker in doomed if job.progress > 0.4 else []:
            worker.kill()

    start, options = time.perf_counter(), {"method": "c45", "max_depth": 4, "folds": 0}
    with rootrule.connect(server.address) as remote:
        rules = remote.train(
            folder, on_cluster=True, target="fault", name="a", on_progress=kill_midway, **options
        )
    killed = sum(worker.poll() is not None for worker in doomed)
    print(f"{time.perf_counter() - start:.0f} s, with {killed} killed", flush=True)
    return rules
