import numpy as np
import pandas as pd
import pytest

import rootrule
from tests.cluster import dask_cluster
from tests.processes import Server
from tests.tables import numeric_table, random_table

ROWS = 240_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("partitions")
    for name, table in (
        ("classes", random_table(0, ROWS, 0.03, 3)),
        ("numbers", numeric_table(0, ROWS)),
    ):
        table = table.assign(row=range(ROWS), fine=np.random.default_rng(0).normal(size=ROWS))
        table.loc[ROWS - 1, "tool"] = "seen once"
        (folder / name).mkdir()
        table.to_parquet(folder / name / "0.parquet", row_group_size=50_000)
    return folder


@pytest.fixture(scope="module")
def cluster(folder, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("cluster")
    with dask_cluster(scratch, 2 << 30) as (client, workers):
        options = {"dask_scheduler": client.scheduler.address, "data_location": folder}
        with (
            Server("training", scratch, **options) as server,
            rootrule.connect(server.address) as rr,
        ):
            yield rr, workers


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("classes", {"method": "c45", "max_depth": 5}),
        ("classes", {"method": "cart", "max_depth": 4, "screen": True}),
        ("numbers", {"method": "chaid", "max_depth": 2}),
        ("classes", {"method": "association"}),
        ("classes", {"method": "association", "keep_all": True, "min_support": 0.01}),
    ],
)
def test_it_learns_what_one_machine_does(rr, cluster, folder, table, options):
    options |= {"target": "y", "name": "both", "folds": 0}
    alone, spread = (
        rr.train(folder / table, **options),
        cluster[0].train(folder / table, on_cluster=True, **options),
    )
    assert alone.rules
    pd.testing.assert_frame_equal(spread.to_frame(), alone.to_frame(), rtol=1e-11)
    assert (spread.decided, spread.provenance.rows) == (alone.decided, ROWS)
    assert spread.provenance.fingerprint == alone.provenance.fingerprint


def test_auto_says_that_it_sampled_and_counts_all_rows(cluster, folder):
    rule_set = cluster[0].train(folder / "classes", on_cluster=True, target="y", name="a", folds=0)
    assert "chosen, and any estimates" in " ".join(rule_set.notes)
    assert rule_set.rules == cluster[0].evaluate(rule_set.ref, folder / "classes").rules


@pytest.mark.parametrize("table", ["classes", "numbers"])
def test_screening(rr, cluster, folder, table):
    alone = rr.screen(folder / table, target="y").set_index("column")
    spread = cluster[0].screen(folder / table, target="y", on_cluster=True).set_index("column")
    assert np.allclose(spread.effect[alone.index], alone.effect, atol=2e-3)


def test_only_allowed_locations_are_read(rr, cluster, folder, tmp_path):
    (folder / "link").symlink_to(tmp_path)
    for location in (tmp_path, folder / ".." / "other", folder / "link", f"file://{tmp_path}"):
        with pytest.raises(rootrule.Refused, match="not under a --data-location"):
            cluster[0].train(location, on_cluster=True, target="y", name="a")
    with pytest.raises(rootrule.Refused, match="has no cluster"):
        rr.train(folder, on_cluster=True, target="y", name="a")


def test_a_worker_that_is_killed_changes_nothing(rr, cluster, folder):
    client, workers = cluster
    options = {"target": "y", "name": "killed", "folds": 0, "method": "c45", "max_depth": 6}

    def kill_midway(job):
        if job.progress > 0.3:
            workers[0].kill()

    spread = client.train(folder / "classes", on_cluster=True, on_progress=kill_midway, **options)
    assert workers[0].poll() is not None
    assert spread.tree == rr.train(folder / "classes", **options).tree
