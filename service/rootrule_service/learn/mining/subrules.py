"""Finds the rules whose conditions are a part of another's, without comparing all pairs."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from rootrule_service.arrays import Flags, Ints
from rootrule_service.learn.mining.search import Found


def sub_rules(rules: Found, wanted: Flags) -> Iterator[tuple[Ints, Ints]]:
    """Yields positions of rules, and beside each a rule of its class with fewer conditions.

    It looks only at the `wanted` rules, which the caller may narrow as it goes. A rule's key is
    the sum of random keys for its class and items, so that each sub-rule is one search away.
    """
    random = np.random.default_rng(0)
    item_keys = random.integers(1 << 62, size=rules.items.max(initial=0) + 2)
    item_keys[-1] = 0
    class_keys = random.integers(1 << 62, size=rules.labels.max(initial=0) + 1)[rules.labels]
    keys = class_keys + item_keys[rules.items].sum(axis=1)
    order = np.argsort(keys)
    sorted_keys = keys[order]

    lengths = (rules.items >= 0).sum(axis=1)
    for size in range(1, lengths.max(initial=0)):
        for places in combinations(range(lengths.max()), size):
            longer = np.flatnonzero(wanted & (lengths > max(size, places[-1])))
            sought = class_keys[longer] + item_keys[rules.items[longer][:, places]].sum(axis=1)
            at = np.searchsorted(sorted_keys, sought) % len(keys)
            listed = sorted_keys[at] == sought
            yield longer[listed], order[at[listed]]
