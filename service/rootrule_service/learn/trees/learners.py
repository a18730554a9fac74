"""The tree methods: each is the one grower, with a splitter and a way to prune."""

from dataclasses import replace

from rootrule.options import TrainOptions
from rootrule.rule_set import RuleSet
from rootrule_service.data.dataset import Dataset
from rootrule_service.learn.trees.entropy import GainRatio
from rootrule_service.learn.trees.grower import grow
from rootrule_service.learn.trees.leaves import tree_rule_set
from rootrule_service.learn.trees.pruning import collapse, prune_by_error
from rootrule_service.progress import Progress

_MOST_LEAVES = 5000
_FEWEST_ROWS_TO_PROTECT = 20


def learn_c45(data: Dataset, options: TrainOptions, progress: Progress) -> RuleSet:
    min_leaf = options.min_leaf or _default_min_leaf(data)
    tree = grow(data, GainRatio(data, min_leaf), options.max_depth, min_leaf, progress)
    if options.prune:
        collapse(tree)
        prune_by_error(tree)
    rule_set = tree_rule_set(tree, data)
    if rule_set.rules:
        return rule_set
    note = (
        f"No rule was found: no split with leaves of at least {min_leaf:,} rows does better than "
        "always answering the commonest class."
    )
    return replace(rule_set, notes=[note])


def _default_min_leaf(data: Dataset) -> int:
    """2, and more on a large table, but never so many that a rare class has no leaf."""
    counts = data.class_counts
    rarest = counts[counts >= _FEWEST_ROWS_TO_PROTECT].min(initial=data.rows)
    return max(2, min(data.rows // _MOST_LEAVES, int(rarest) // 4))
