"""Seconds with default options, on awkward shapes, through a server's gRPC ports."""

import tempfile
from functools import partial

import numpy as np
import pandas as pd

import rootrule
from benchmarks.timing import print_times
from benchmarks.workloads import faults
from tests.processes import Server


def shapes(rows=1_000_000):
    draw, base = np.random.default_rng(0), faults(50_000)
    wide = pd.DataFrame(draw.normal(size=(1000, 5000)).round(3)).add_prefix("x")
    parts = draw.integers(10_000, size=len(base))
    yield "1,000 rows", base[:1000]
    yield "50,000 rows", base
    yield "5,000 columns, 1,000 rows", wide.assign(fault=np.where(wide.x7 > 1, "bad", "good"))
    yield "10,000 categories", base.assign(part=[f"P{part}" for part in parts])
    yield (
        "240 classes",
        base.assign(fault=base.fault.astype(str) + base.c04.astype(str) + (parts % 2).astype(str)),
    )
    yield "90% missing", base.mask(draw.random(base.shape) < 0.9).assign(fault=base.fault)
    yield "plain text", base.round(3).astype(str)
    yield f"{2 * rows:,} rows", faults(2 * rows)


def run(client, arguments):
    with (
        tempfile.TemporaryDirectory() as store,
        Server(None, store) as server,
        rootrule.connect(server.address, diagnosis=server.addresses["diagnosis"]) as remote,
    ):
        train = partial(remote.train, target="fault", name="shape")
        for method in ("auto", "c45", "association"):
            train(faults(1000), method=method)
        for at, (title, table) in enumerate(shapes(arguments.rows)):
            jobs = {
                "profile": remote.profile,
                "screen": partial(remote.screen, target="fault"),
                "auto": partial(train, name=f"auto-{at}"),
                "c45": partial(train, method="c45"),
                "association": partial(train, method="association"),
                "diagnose": partial(remote.diagnose_table, f"auto-{at}"),
            }
            print_times(title, {name: partial(job, table) for name, job in jobs.items()})
