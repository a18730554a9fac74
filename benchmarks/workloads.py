"""Simulated tables with planted causes."""

import numpy as np
import pandas as pd

CATEGORICAL = [f"c{number:02}" for number in range(20)]
NUMERIC = [f"x{number}" for number in range(10)]


def faults(rows, seed=0):
    """20 skewed categories of 3 to 40 levels, 10 numbers, 12 classes, 15 planted rules and noise.

    The seed draws the rows. The rules are the same for every seed.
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
    for rule in range(15):
        holds = np.ones(rows, bool)
        for name in design.choice(CATEGORICAL, design.integers(1, 3), replace=False):
            holds &= table[name].codes == design.integers(2)
        if design.random() < 0.5:
            values = table[design.choice(NUMERIC)]
            holds &= values > np.quantile(values, design.uniform(0.3, 0.7))
        fault[holds & (draw.random(rows) < 0.9)] = rule % 12
    table["fault"] = pd.Categorical.from_codes(fault, [f"F{label:02}" for label in range(12)])
    return pd.DataFrame(table)
