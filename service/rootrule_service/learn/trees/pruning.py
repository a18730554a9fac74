"""Removes the splits that are unlikely to help on new rows."""

from scipy.special import betaincinv

from rootrule_service.arrays import Floats
from rootrule_service.learn.trees.grower import GrownTree

_CONFIDENCE = 0.25
_LEAF_BONUS = 0.1


def collapse(tree: GrownTree) -> None:
    """Removes the splits below which the training rows fare no better."""
    _keep_cheapest(tree, _errors(tree), bonus=1e-3)


def prune_by_error(tree: GrownTree) -> None:
    """C4.5's pruning: a leaf costs the upper confidence limit of its binomial error count."""
    rows, errors = tree.weights.sum(axis=1), _errors(tree)
    _keep_cheapest(tree, rows * betaincinv(errors + 1, rows - errors, 1 - _CONFIDENCE), _LEAF_BONUS)


def _errors(tree: GrownTree) -> Floats:
    errors: Floats = tree.weights.sum(axis=1) - tree.weights.max(axis=1)
    return errors


def _keep_cheapest(tree: GrownTree, leaf_costs: Floats, bonus: float) -> None:
    """From the bottom up, makes a leaf of each node that costs no more that way."""
    below = [0.0] * len(leaf_costs)
    costs, parents = leaf_costs.tolist(), tree.parents.tolist()
    for node in reversed(range(len(costs))):
        if node in tree.splits:
            if costs[node] <= below[node] + bonus:
                del tree.splits[node]
            else:
                costs[node] = below[node]
        below[parents[node]] += costs[node] if node else 0
