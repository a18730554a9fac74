"""Slow, plain versions of what the product computes. Nothing here imports the service."""

import math
from collections import Counter
from itertools import combinations

import pandas as pd


def holds(condition, value):
    if pd.isna(value):
        return condition.missing
    if condition.values:
        return value in condition.values
    above = condition.above is None or value > condition.above
    return (
        not condition.missing
        and above
        and (condition.at_most is None or value <= condition.at_most)
    )


def fires(rule, record):
    return all(holds(condition, record.get(condition.column)) for condition in rule.conditions)


def four_counts(rule, table):
    seen = Counter((fires(rule, row), row["y"] == rule.outcome) for row in table.to_dict("records"))
    return seen[True, True], seen[True, False], seen[False, True], seen[False, False]


def entropy(counts):
    counts = [count for count in counts if count]
    return -sum(count / sum(counts) * math.log2(count / sum(counts)) for count in counts)


def gain_and_split_information(parent_entropy, shares, entropies, missing_share=0.0):
    """`shares` are of the rows that have a value."""
    gain = parent_entropy - sum(s * e for s, e in zip(shares, entropies, strict=True))
    sizes = [share * (1 - missing_share) for share in shares] + [missing_share]
    return gain * (1 - missing_share), entropy(sizes)


def split_measures(branches, missing=0):
    """Of a split given as the labels of each branch."""
    known = [label for branch in branches for label in branch]
    return gain_and_split_information(
        entropy(Counter(known).values()),
        [len(branch) / len(known) for branch in branches],
        [entropy(Counter(branch).values()) for branch in branches],
        missing / (missing + len(known)),
    )


def mdl_cuts(pairs):
    """Fayyad and Irani's cuts of sorted (value, label) pairs, as the first value above each."""
    labels = [label for _, label in pairs]
    places = [at for at in range(1, len(pairs)) if pairs[at - 1][0] != pairs[at][0]]
    if not places:
        return []
    at = max(places, key=lambda at: round(split_measures([labels[:at], labels[at:]])[0], 9))
    sides = [Counter(side) for side in (labels, labels[:at], labels[at:])]
    whole, left, right = (len(side) * entropy(side.values()) for side in sides)
    cost = math.log2(len(pairs) - 1) + math.log2(3 ** len(sides[0]) - 2) - (whole - left - right)
    if split_measures([labels[:at], labels[at:]])[0] * len(pairs) <= cost:
        return []
    return [*mdl_cuts(pairs[:at]), pairs[at][0], *mdl_cuts(pairs[at:])]


def class_rules(table, least_rows, confidence, most_conditions):
    """{(set of (column, value), outcome): (tp, fp)} for a table of categories."""
    covered, hits = Counter(), Counter()
    for row in table.to_dict("records"):
        outcome = row.pop("y")
        items = [item for item in row.items() if not pd.isna(item[1])]
        for size in range(1, most_conditions + 1):
            for chosen in map(frozenset, combinations(items, size)):
                covered[chosen] += 1
                hits[chosen, outcome] += 1
    return {
        (chosen, outcome): (tp, covered[chosen] - tp)
        for (chosen, outcome), tp in hits.items()
        if tp >= least_rows and tp >= confidence * covered[chosen]
    }


def tree_probabilities(rule_set, record, node=0, blended=False):
    """Per class. Blends the branches for a missing value, and stops where no branch fits."""
    tree = rule_set.tree
    children = [at for at, child in enumerate(tree) if child.parent == node]
    for child in children:
        if holds(tree[child].condition, record.get(tree[child].condition.column)):
            return tree_probabilities(rule_set, record, child, blended)
    if children and pd.isna(record.get(tree[children[0]].condition.column)):
        parts = [
            [
                probability * sum(tree[child].weights) / sum(tree[node].weights)
                for probability in tree_probabilities(rule_set, record, child, True)
            ]
            for child in children
        ]
        return [sum(column) for column in zip(*parts, strict=True)]

    def leaning(counts, prior):
        return [(count + p) / (sum(counts) + 1) for count, p in zip(counts, prior, strict=True)]

    classes = len(tree[node].weights)
    parent = leaning(tree[tree[node].parent or 0].weights, [1 / classes] * classes)
    shared = leaning(tree[node].weights, parent)
    return shared if blended else leaning(tree[node].evidence[0].whole, shared)


def best_rule_answer(rule_set, record):
    """The status and the rules that fire, where a field can be missing but not otherwise odd."""
    fired = [rule for rule in rule_set.rules if fires(rule, record)]
    before = rule_set.rules[: rule_set.rules.index(fired[0])] if fired else rule_set.rules
    could_decide = [
        rule
        for rule in before
        if all(pd.isna(record.get(c.column)) or holds(c, record[c.column]) for c in rule.conditions)
    ]
    if any(not fired or rule.outcome != fired[0].outcome for rule in could_decide):
        return "INCOMPLETE", fired
    return "MATCHED" if fired else "DEFAULT", fired
