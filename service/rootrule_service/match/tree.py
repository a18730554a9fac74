"""Answers with the leaf that a record reaches."""

import math
from collections import defaultdict

import numpy as np

from rootrule.rule_set import RuleSet
from rootrule_service.arrays import Floats, Indices, Ints
from rootrule_service.kernels import kernel
from rootrule_service.match.answers import DEFAULT, INCOMPLETE, MATCHED, Answers, smoothed
from rootrule_service.match.axes import Axes, locate

_NONE = -1
# The columns of the node table.
_FIELD, _RULE, _FIRST_RUN, _FIRST_CHILD, _IF_MISSING = range(5)


class CompiledTree:
    """A node cuts its field's axis into runs. Each leads to a child, or to none."""

    most_fired = 1

    def __init__(self, rule_set: RuleSet, axes: Axes) -> None:
        children_of = defaultdict(list)
        for position, node in enumerate(rule_set.tree):
            children_of[node.parent].append(position)

        nodes = np.full((len(rule_set.tree) + 1, 5), _NONE, np.int32)
        runs: list[tuple[float, int]] = []
        children: list[int] = []
        for position, node in enumerate(rule_set.tree):
            row = nodes[position]
            row[_RULE] = _NONE if node.rule is None else node.rule
            row[_FIRST_RUN], row[_FIRST_CHILD] = len(runs), len(children)
            spans = []
            for child in children_of.get(position, ()):
                condition = rule_set.tree[child].condition
                assert condition is not None
                row[_FIELD] = axes.position[condition.column]
                row[_IF_MISSING] = child if condition.missing else row[_IF_MISSING]
                children.append(child)
                spans += [(*span, child) for span in axes.spans(condition)]
            reached = -math.inf
            for above, at_most, child in sorted(spans):
                runs += (
                    [(above, _NONE), (at_most, child)] if above > reached else [(at_most, child)]
                )
                reached = at_most
        nodes[-1, _FIRST_RUN], nodes[-1, _FIRST_CHILD] = len(runs), len(children)

        weights = np.array([node.weights for node in rule_set.tree])
        self._arrays = (
            nodes,
            np.array([end for end, _ in runs], np.float64),
            np.array([child for _, child in runs], np.int32),
            np.array(children, np.int32),
            weights.sum(axis=1),
            node_shares(np.array([node.parent or 0 for node in rule_set.tree]), weights),
            axes.limits,
        )

    def answer(self, readings: Floats, answers: Answers) -> None:
        _walk(readings, *self._arrays, *answers)


def node_shares(parents: Ints, weights: Floats) -> Floats:
    """Each node's class probabilities, leaning on its parent's by the weight of one row."""
    return smoothed(weights, smoothed(weights)[np.maximum(parents, 0)])


@kernel
def _walk(
    readings: Floats,
    nodes: Indices,
    run_ends: Floats,
    run_children: Indices,
    children: Indices,
    sizes: Floats,
    shares: Floats,
    limits: Floats,
    status: Indices,
    outcome: Indices,
    probabilities: Floats,
    fired: Indices,
    fired_starts: Indices,
) -> None:
    """Blends the branches for a missing reading, and stops at the node for one with no branch."""
    waiting = np.empty(len(sizes), np.int32)
    waiting_weights = np.empty(len(sizes))
    fired_count = 0
    for row in range(len(readings)):
        probabilities[row] = 0
        status[row] = DEFAULT
        doubtful = blended = False
        waiting[0], waiting_weights[0], waiting_count = 0, 1.0, 1
        while waiting_count:
            waiting_count -= 1
            node, weight = waiting[waiting_count], waiting_weights[waiting_count]
            while nodes[node, _FIELD] != _NONE:
                field = nodes[node, _FIELD]
                reading = readings[row, field]
                if reading != reading and nodes[node, _IF_MISSING] != _NONE:
                    node = nodes[node, _IF_MISSING]
                    continue
                doubtful |= not limits[field, 0] <= reading <= limits[field, 1]
                if reading == math.inf:
                    break
                if reading != reading:
                    blended = True
                    for at in range(nodes[node, _FIRST_CHILD], nodes[node + 1, _FIRST_CHILD]):
                        waiting[waiting_count] = children[at]
                        waiting_weights[waiting_count] = weight * sizes[children[at]] / sizes[node]
                        waiting_count += 1
                    weight = 0.0
                    break
                last = nodes[node + 1, _FIRST_RUN]
                run = locate(run_ends, np.int64(nodes[node, _FIRST_RUN]), np.int64(last), reading)
                if run == last or run_children[run] == _NONE:
                    break
                node = run_children[run]
            for label in range(shares.shape[1]):
                probabilities[row, label] += weight * shares[node, label]
            if not blended and nodes[node, _RULE] != _NONE:
                status[row] = MATCHED
                fired[fired_count] = nodes[node, _RULE]
                fired_count += 1
        if doubtful:
            status[row] = INCOMPLETE
        outcome[row] = probabilities[row].argmax()
        fired_starts[row + 1] = fired_count
