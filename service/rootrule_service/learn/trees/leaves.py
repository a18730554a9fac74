"""Writes a grown tree in real values: its nodes, and a rule per leaf."""

import numpy as np

from rootrule.rule_set import Combiner, Node, RuleSet
from rootrule.rules import Condition, Rule
from rootrule_service.data.dataset import Dataset
from rootrule_service.data.scales import Scale
from rootrule_service.learn.trees.counting import Split
from rootrule_service.learn.trees.grower import GrownTree
from rootrule_service.match.tree import node_shares


def tree_rule_set(tree: GrownTree, data: Dataset) -> RuleSet:
    nodes: list[Node] = []
    rules: list[Rule] = []
    class_counts = data.class_counts.tolist()
    outcomes = node_shares(tree.parents, tree.weights).argmax(axis=1).tolist()
    covered = tree.whole.sum(axis=1).tolist()
    # Depth first, so that the rules read in the order in which the tree is drawn.
    waiting: list[tuple[int, int | None, Condition | None, dict[str, Condition]]]
    waiting = [(0, None, None, {})]
    while waiting:
        grown, parent, condition, path = waiting.pop()
        split, rule = tree.splits.get(grown), None
        if split:
            tests = _branch_conditions(split, data.scales[split.column])
            for child, test in reversed(list(zip(tree.children(grown), tests, strict=True))):
                narrowed = _both(path[test.column], test) if test.column in path else test
                waiting.append((child, len(nodes), test, path | {test.column: narrowed}))
        elif path:
            label, rule = outcomes[grown], len(rules)
            tp = int(tree.whole[grown, label])
            fp, fn = covered[grown] - tp, class_counts[label] - tp
            conditions = tuple(path.values())
            rules.append(
                Rule(tp, fp, fn, data.rows - tp - fp - fn, conditions, data.classes[label])
            )
        nodes.append(Node(parent, condition, tuple(tree.weights[grown].tolist()), rule))
    return RuleSet(data.schema, Combiner.TREE, rules, list(nodes[0].weights), nodes)


def _branch_conditions(split: Split, scale: Scale) -> list[Condition]:
    if scale.is_ordered:
        lasts = np.flatnonzero(split.branches[1:] != split.branches[:-1]).tolist()
        return scale.ranges([(int(split.codes[at]), int(split.codes[at + 1])) for at in lasts])
    codes_of: list[list[int]] = [[] for _ in range(int(split.branches.max()) + 1)]
    for code, branch in dict(
        zip(split.codes.tolist(), split.branches.tolist(), strict=True)
    ).items():
        codes_of[branch].append(code)
    return [scale.among(codes) for codes in codes_of]


def _both(outer: Condition, inner: Condition) -> Condition:
    """`inner` divides what `outer` admits, so any end that it has is the tighter one."""
    admitted = set(outer.values)
    return Condition(
        inner.column,
        tuple(value for value in inner.values if value in admitted),
        outer.above if inner.above is None else inner.above,
        outer.at_most if inner.at_most is None else inner.at_most,
    )
