from collections import Counter
from itertools import combinations

import numpy as np
import pytest


def random_baskets(seed):
    random = np.random.default_rng(seed)
    chances = random.uniform(0.05, 0.9, random.integers(3, 11))
    held = random.random((random.integers(20, 300), len(chances))) < chances
    return [[f"i{item}" for item in np.flatnonzero(row)] for row in held]


def plain_itemsets(baskets, least, size):
    counts = Counter(
        frozenset(chosen)
        for basket in baskets
        for length in range(1, size + 1)
        for chosen in combinations(basket, length)
    )
    return {items: count for items, count in counts.items() if count >= least}


def counts_of(found):
    counts = dict(zip(map(frozenset, found["items"]), found["count"], strict=True))
    assert len(counts) == len(found)
    return counts


@pytest.mark.parametrize("seed", range(20))
def test_itemsets_are_those_of_brute_force(rr, seed):
    baskets, least, size = random_baskets(seed), 1 + seed % 7, [None, 1, 2, 3, 4][seed % 5]
    found = rr.itemsets(baskets, min_support=least / len(baskets), max_size=size)
    assert counts_of(found) == plain_itemsets(baskets, least, size or 11)


@pytest.mark.parametrize("seed", range(5))
def test_an_item_never_stands_beside_its_ancestor(rr, seed):
    baskets = random_baskets(seed)
    above = {f"i{n}": (f"tool = T{n // 2}", f"bay = B{n // 4}") for n in range(11)}
    taxonomy = [{"item": i, "tool": t[-2:], "bay": b[-2:]} for i, (t, b) in above.items()]
    related = {frozenset(pair) for i in above for pair in combinations([i, *above[i]], 2)}
    extended = [{name for item in basket for name in (item, *above[item])} for basket in baskets]
    expected = {
        items: count
        for items, count in plain_itemsets(extended, 5, 3).items()
        if not any(pair <= items for pair in related)
    }
    found = rr.itemsets(baskets, min_support=5 / len(baskets), max_size=3, taxonomy=[taxonomy])
    assert counts_of(found) == expected


@pytest.mark.parametrize("seed", range(8))
def test_rules_are_those_of_brute_force(rr, seed):
    baskets = random_baskets(seed)
    sets = plain_itemsets(baskets, 4, 5)
    expected = {
        (items - {last}, last): (count, count / sets[items - {last}], sets[frozenset([last])])
        for items, count in sets.items()
        for last in items
        if len(items) > 1 and 10 * count >= 7 * sets[items - {last}]
    }
    found = rr.basket_rules(
        baskets, min_support=4 / len(baskets), min_confidence=0.7, keep_all=True
    )
    assert len(found) == len(expected)
    for rule in found.to_dict("records"):
        count, confidence, following = expected[frozenset(rule["antecedent"]), rule["consequent"]]
        assert (rule["count"], rule["confidence"]) == (count, pytest.approx(confidence))
        assert rule["lift"] == pytest.approx(confidence * len(baskets) / following)
