"""Simulated tables with planted causes."""

import numpy as np
import pandas as pd

CATEGORICAL = [f"c{number:02}" for number in range(20)]
NUMERIC = [f"x{number}" for number in range(10)]


def faults(rows, seed=0, noise=True):
    """20 skewed categories of 3 to 40 levels, 10 numbers, 12 classes, 15 planted rules and noise.

    The seed draws the rows. The rules are the same for every seed. Without `noise`, the fault is
    what the planted rules answer.
    """
    design, draw = np.random.default_rng(1), np.random.default_rng(seed)
    table = {}
    for name, levels in zip(CATEGORICAL, np.linspace(3, 40, 20).astype(int), strict=True):
        shares = 1 / np.arange(1, levels + 1)
        codes = draw.choice(levels, rows, p=shares / shares.sum())
        table[name] = pd.Categorical.from_codes(codes, [f"v{level}" for level in range(levels)])
    for name in NUMERIC:
        table[name] = draw.normal(design.uniform(0, 100), design.uniform(1, 20), rows)

    fault = draw.integers(12, size=rows)
    fault *= noise
    for rule in range(15):
        holds = np.ones(rows, bool)
        for name in design.choice(CATEGORICAL, design.integers(1, 3), replace=False):
            holds &= table[name].codes == design.integers(2)
        if design.random() < 0.5:
            values = table[design.choice(NUMERIC)]
            holds &= values > np.quantile(values, design.uniform(0.3, 0.7))
        fault[holds & (draw.random(rows) < (0.9 if noise else 1))] = rule % 12
    table["fault"] = pd.Categorical.from_codes(fault, [f"F{label:02}" for label in range(12)])
    return pd.DataFrame(table)


def fab(lots=20_000, steps=1000):
    """A column of 2 to 12 tools per step, and a yield that three of the tools lower."""
    draw = np.random.default_rng(0)
    table, yields = {}, draw.normal(90, 2, lots)
    for step, tools in enumerate(draw.integers(2, 13, steps)):
        codes = draw.integers(tools, size=lots)
        table[f"s{step:04}"] = pd.Categorical.from_codes(codes, [f"t{n}" for n in range(tools)])
        yields -= (codes == 0) * 3 * (step in (steps // 10, steps // 2, steps - 1))
    return pd.DataFrame(table | {"yield": yields})


def for_ydf(table):
    """Byte strings are the form of category that it reads fastest."""
    return {
        name: values.to_numpy("S3" if values.dtype == "category" else "float32")
        for name, values in table.items()
    }


def coded(table):
    """The faults table with numbers for its categories, as scikit-learn needs it."""
    return table.assign(**{name: table[name].cat.codes for name in CATEGORICAL})


def class_rules(client, table, count):
    """A stored rule set of at least `count` rules, and not many more."""
    options = {"method": "association", "keep_all": True, "max_conditions": 4, "folds": 0}
    for step in range(100):
        support = 0.05 * 0.9**step
        found = client.train(table, target="fault", name="many", min_support=support, **options)
        if len(found.rules) >= count:
            break
    return found
