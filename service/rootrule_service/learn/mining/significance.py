"""Keeps the rules that say more than chance, and more than their simpler forms."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import ndtr

from rootrule.measures import Counts
from rootrule_service.arrays import Flags, Floats
from rootrule_service.learn.mining.search import Found

_SMALL_EXPECTED_COUNT = 100


def is_enriched(table: Counts[Any], level: float) -> Flags:
    """A one-sided test that the outcome is commoner inside each rule than outside it.

    Far out in its tail the chi-square test errs on small counts, so Fisher's checks those.
    """
    p_values: Floats = np.where(table.lift > 1, ndtr(-np.sqrt(table.chi_square)), 1.0)
    outcomes, rows = table.tp + table.fn, table.rows
    fewest = np.minimum(table.covered, rows - table.covered) * np.minimum(outcomes, rows - outcomes)
    small = (p_values <= level) & (fewest < _SMALL_EXPECTED_COUNT * rows)
    if small.any():
        from scipy.stats import hypergeom

        cases = np.array([table.tp - 1, rows, outcomes, table.covered])[:, small]
        distinct, position = np.unique(cases, axis=1, return_inverse=True)
        p_values[small] = hypergeom.sf(*distinct)[position.ravel()]
    return p_values <= level


def improves_on_simpler(rules: Found, level: float) -> Flags:
    """Whether each rule is significantly more confident than all its sub-rules in the list.

    A rule's key is the sum of random keys for its class and items, so that a sub-rule is one
    search away.
    """
    random = np.random.default_rng(0)
    item_keys = random.integers(1 << 62, size=rules.items.max(initial=0) + 2)
    item_keys[-1] = 0
    class_keys = random.integers(1 << 62, size=rules.labels.max(initial=0) + 1)[rules.labels]
    keys = class_keys + item_keys[rules.items].sum(axis=1)
    order = np.argsort(keys)
    sorted_keys = keys[order]

    improves = np.ones(len(keys), np.bool_)
    lengths = (rules.items >= 0).sum(axis=1)
    for size in range(1, lengths.max(initial=0)):
        for places in combinations(range(lengths.max()), size):
            longer = np.flatnonzero(improves & (lengths > max(size, places[-1])))
            wanted = class_keys[longer] + item_keys[rules.items[longer][:, places]].sum(axis=1)
            at = np.searchsorted(sorted_keys, wanted) % len(keys)
            listed = sorted_keys[at] == wanted
            rule, simpler = longer[listed], order[at[listed]]
            tp, fp = rules.tp[rule], rules.fp[rule]
            within = Counts(tp, fp, rules.tp[simpler] - tp, rules.fp[simpler] - fp)
            improves[rule] = is_enriched(within, level)
    return improves
