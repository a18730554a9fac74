"""Keeps the rules that say more than chance, and more than their simpler forms."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from rootrule.measures import Counts
from rootrule_service.arrays import Flags, Floats
from rootrule_service.learn.mining.search import Found
from rootrule_service.learn.mining.subrules import sub_rules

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
    """Whether each rule is significantly more confident than all its sub-rules in the list."""
    improves = np.ones(len(rules.tp), np.bool_)
    for rule, simpler in sub_rules(rules, improves):
        tp, fp = rules.tp[rule], rules.fp[rule]
        within = Counts(tp, fp, rules.tp[simpler] - tp, rules.fp[simpler] - fp)
        improves[rule] = is_enriched(within, level)
    return improves
