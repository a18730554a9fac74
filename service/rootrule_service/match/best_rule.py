"""Answers with the first rule that fires, in a list ranked by the bound on its confidence."""

import math
from collections import defaultdict

import numpy as np

from rootrule.rule_set import RuleSet
from rootrule.rules import Condition
from rootrule_service.arrays import Floats, Indices, Ints, Whole, Words
from rootrule_service.kernels import kernel, locate, lowest_one
from rootrule_service.match.answers import DEFAULT, INCOMPLETE, MATCHED, Answers, smoothed
from rootrule_service.match.axes import Axes, trusted

# A field's masks: these two, and then one per stretch between its edges.
_UNTESTED, _MISSING, _FIRST_STRETCH = range(3)


class CompiledBestRule:
    """Each stretch of each field's axis has a bitmask of the rules that it does not rule out."""

    def __init__(self, rule_set: RuleSet, axes: Axes) -> None:
        rules, classes = rule_set.class_rules, rule_set.schema.target.values
        self.most_fired = len(rules)
        users: dict[str, dict[Condition, list[int]]] = defaultdict(lambda: defaultdict(list))
        for position, rule in enumerate(rules):
            for condition in rule.conditions:
                users[condition.column][condition].append(position)

        # Edges and masks share their numbering, so a field's first two edges are padding.
        edges: list[float] = []
        masks, starts = [np.empty((0, _words(len(rules))), np.uint64)], [0]
        for column in axes.fields:
            field_edges, field_masks = _field_masks(users[column.name], axes, len(rules))
            edges += [0.0, 0.0, *field_edges, math.inf]
            masks.append(field_masks)
            starts.append(len(edges))

        label = {name: position for position, name in enumerate(classes)}
        # A rule's easy rows may go to those before it, so it is judged on the rows that it decides.
        tp, fp = np.array(rule_set.decided, np.float64).reshape(-1, 2).T
        bounds = np.array([rule.confidence_bound for rule in rules], np.float64)
        self._arrays = (
            np.array(starts, np.int64),
            np.array(edges, np.float64),
            np.concatenate(masks),
            np.array([label[rule.outcome] for rule in rules], np.int32),
            (tp + bounds) / (tp + fp + 1),
            np.append(tp + fp, sum(rule_set.default)),
            smoothed(np.array(rule_set.default)),
            axes.limits,
        )

    def answer(self, readings: Floats, answers: Answers) -> None:
        _match(readings, *self._arrays, *answers)


def _words(rules: int) -> int:
    return (rules + 63) // 64


def _bitmask(positions: list[int], rules: int) -> Words:
    flags = np.zeros(_words(rules) * 64, np.bool_)
    flags[positions] = True
    return np.packbits(flags, bitorder="little").view(np.uint64)


def _field_masks(
    users: dict[Condition, list[int]], axes: Axes, rules: int
) -> tuple[list[float], Words]:
    """A rule has at most one condition on a column, so each condition can add its own rules."""
    spans = {condition: axes.spans(condition) for condition in users}
    edges = sorted({end for each in spans.values() for span in each for end in span})
    edges = [edge for edge in edges if math.isfinite(edge)]
    stretch = {edge: _FIRST_STRETCH + at for at, edge in enumerate([-math.inf, *edges, math.inf])}
    testing = [position for positions in users.values() for position in positions]
    masks = np.tile(~_bitmask(testing, rules), (_FIRST_STRETCH + len(edges) + 1, 1))
    for condition, positions in users.items():
        mask = _bitmask(positions, rules)
        if condition.missing:
            masks[_MISSING] |= mask
        for above, at_most in spans[condition]:
            masks[stretch[above] : stretch[at_most]] |= mask
    return edges, masks


@kernel
def _match(
    readings: Floats,
    starts: Ints,
    edges: Floats,
    masks: Words,
    labels: Indices,
    chances: Floats,
    sizes: Floats,
    default: Floats,
    limits: Floats,
    status: Indices,
    outcome: Indices,
    probabilities: Floats,
    evidence: Floats,
    fired: Indices,
    fired_starts: Indices,
) -> None:
    words = masks.shape[1]
    # `possible` holds the rules that the trusted fields allow. Of those, `firing` keeps the ones
    # that the doubtful fields allow as sent, and `sure` the ones that don't test them.
    firing = np.empty(words, np.uint64)
    sure = np.empty(words, np.uint64)
    possible = np.empty(words, np.uint64)
    every_rule = np.zeros(words, np.uint64)
    for rule in range(len(labels)):
        every_rule[rule >> 6] |= np.uint64(1) << np.uint64(rule & 63)
    count = 0
    for row in range(len(readings)):
        for word in range(words):
            firing[word] = sure[word] = possible[word] = every_rule[word]
        doubtful = False
        for field in range(readings.shape[1]):
            reading, start = readings[row, field], starts[field]
            if reading != reading:
                mask = start + _MISSING
            elif reading == math.inf:
                mask = start + _UNTESTED
            else:
                mask = locate(edges, start + _FIRST_STRETCH, starts[field + 1], reading)
            if trusted(reading, limits[field, 0], limits[field, 1]) or _is_asked_for(
                masks, start, mask
            ):
                _keep(possible, masks[mask])
            else:
                doubtful = True
                _keep(firing, masks[mask])
                _keep(sure, masks[start + _UNTESTED])

        first = count
        for word in range(words):
            bits = firing[word] & possible[word]
            while bits:
                fired[count] = word * 64 + lowest_one(bits)
                count += 1
                bits &= bits - np.uint64(1)
        fired_starts[row + 1] = count
        evidence[row] = sizes[fired[first]] if count > first else sizes[-1]
        status[row] = MATCHED if count > first else DEFAULT
        outcome[row] = _weigh(fired[first:count], labels, chances, default, probabilities[row])
        if doubtful and _could_change(sure, possible, labels, outcome[row]):
            status[row] = INCOMPLETE


@kernel
def _is_asked_for(masks: Words, start: int, mask: Whole) -> bool:
    """Whether the field is missing, and that is a value which some rule tests for."""
    if mask == start + _MISSING:
        for word in range(masks.shape[1]):
            if masks[mask, word] != masks[start + _UNTESTED, word]:
                return True
    return False


@kernel
def _keep(rules: Words, mask: Words) -> None:
    for word in range(len(rules)):
        rules[word] &= mask[word]


@kernel
def _could_change(sure: Words, possible: Words, labels: Indices, outcome: int) -> bool:
    """False if no rule can fire, or if a sure one comes before any rule of another outcome."""
    any_possible = False
    for word in range(len(possible)):
        bits = possible[word]
        while bits:
            any_possible = True
            bit = lowest_one(bits)
            if labels[word * 64 + bit] != outcome:
                return True
            if sure[word] >> np.uint64(bit) & np.uint64(1):
                return False
            bits &= bits - np.uint64(1)
    return any_possible


@kernel
def _weigh(
    fired: Indices, labels: Indices, chances: Floats, default: Floats, probabilities: Floats
) -> int:
    """Fills one row's probabilities, and returns its outcome.

    The deciding rule gives its outcome's. The rest is split among the other classes by their
    best fired rule, or else by the default.
    """
    for label in range(len(default)):
        probabilities[label] = default[label]
    if len(fired) == 0:
        return int(default.argmax())
    outcome, chance = labels[fired[0]], chances[fired[0]]
    for label in range(len(default)):
        probabilities[label] *= 1 - chance
    for rule in fired:
        probabilities[labels[rule]] = max(probabilities[labels[rule]], chances[rule])
    probabilities[outcome] = 0
    others = probabilities.sum()
    for label in range(len(default)):
        probabilities[label] = (1 - chance) * probabilities[label] / others
    probabilities[outcome] = chance
    return int(outcome)
