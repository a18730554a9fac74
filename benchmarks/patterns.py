"""Rules on traces, graphs, related tables and alarm sequences, on public data."""

from statistics import fmean

import numpy as np
import pandas as pd

MUTAGENESIS_KEYS = ["atom.molecule_id=molecule_id", "bond.atom1_id=bond.atom2_id=atom.atom_id"]
LOG = {"id": "turbine_num", "time": "time_on", "event": "code"}


def run(client, arguments):
    if not arguments.data:
        print("Skipped: it needs --data.")
        return
    print(
        "tennessee_eastman, named rightly:",
        tennessee_eastman(client, arguments.data).round(3).to_dict(),
    )
    for planted in (False, True):
        rules, later = wind_turbines(client, arguments.data, planted)
        table = later.by_rules["yes"]
        print(
            f"wind_turbine_alarms, planted {planted}: {[rule.text for rule in rules.rules]}; "
            "later, "
            f"{table.tp} of {table.tp + table.fp} warnings right, base rate "
            f"{1 - later.base_rate:.1%}"
        )
    for task in (mutag, mutagenesis):
        print(
            f"{task.__name__}: "
            f"{fmean(task(client, arguments.data, seed) for seed in range(5)):.1%}",
            flush=True,
        )


def tennessee_eastman(client, data):
    """By fault, the share of its test samples; for 0, of the normal test run."""
    samples = pd.read_csv(data / "events" / "tennessee_eastman.csv.gz")
    known, held = (samples[samples.split == split] for split in ("train", "test"))
    options = {"time": "sample", "run": "run", "ignore": ["split", "run_fault"], "folds": 0}
    rules = client.train_traces(known, target="fault", name="plant", **options)
    is_right = client.diagnose_table(rules.ref, held).outcome == held.fault.astype(str)
    return is_right[held.fault == held.run_fault].groupby(held.fault).mean()


def wind_turbines(client, data, planted):
    """A stop is a fault with none in the hour before. With `planted`, A then B precedes most."""
    log = pd.read_csv(
        data / "events" / "wind_turbine_alarms.csv.gz", parse_dates=["time_on"], dtype={"code": str}
    )
    faults = log[log.stop_cat.str.startswith("fault_")].sort_values("time_on")
    stops = faults[~(faults.groupby("turbine_num").time_on.diff() <= pd.Timedelta("1h"))]
    parts = [log.drop(faults.index), stops.assign(code="stop")]
    if planted:
        warned, decoys = stops.sample(frac=0.8, random_state=0), log.sample(120, random_state=0)
        for rows, order in ((warned, "AB"), (decoys, "BA")):
            parts += [
                rows.assign(code=c, time_on=rows.time_on - pd.Timedelta(minutes=m))
                for c, m in zip(order, (20, 15), strict=True)
            ]
    events = pd.concat(parts)[[*LOG.values()]]
    start = events.time_on.min() + (events.time_on.max() - events.time_on.min()) * 2 / 3
    options = {**LOG, "precedes": ["stop"], "within": "1h"}
    rules = client.train_sequences(events[events.time_on < start], name="wind", folds=0, **options)
    later = client.moments(events[events.time_on >= start], **options)
    return rules, client.evaluate(rules.ref, later, related={"events": events})


def mutag(client, data, seed):
    graphs, nodes, edges = (
        pd.read_csv(data / "relations" / f"mutag_{name}.csv")
        for name in ("graphs", "nodes", "edges")
    )
    return ten_folds(
        client,
        graphs,
        {"nodes": nodes, "edges": edges},
        seed,
        lambda known, **more: client.train_graphs(known, nodes, edges, **more),
    )


def mutagenesis(client, data, seed):
    molecules, atoms, bonds = (
        pd.read_csv(data / "relations" / f"mutagenesis_{name}.csv.gz")
        for name in ("molecule", "atom", "bond")
    )
    tables = {"atom": atoms, "bond": bonds}
    return ten_folds(
        client,
        molecules.drop(columns=["ind1", "inda"]),
        tables,
        seed,
        lambda known, **more: client.train_relations(known, tables, keys=MUTAGENESIS_KEYS, **more),
    )


def ten_folds(client, records, related, seed, train):
    folds, right = np.random.default_rng(seed).permutation(len(records)) % 10, 0
    for fold in range(10):
        rules = train(records[folds != fold], target="mutagenic", name="molecules", folds=0)
        result = client.evaluate(rules.ref, records[folds == fold], related=related)
        right += result.accuracy * result.rows
    return right / len(records)
