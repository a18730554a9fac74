"""Grows a tree level by level. A splitter says where each node divides."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rootrule_service.arrays import Codes, Floats, Ints
from rootrule_service.data.dataset import Dataset
from rootrule_service.learn.trees.counting import Histograms, Split, TreeRows
from rootrule_service.progress import Progress


class Splitter(Protocol):
    def choose(self, histograms: Histograms, unit: int, branches: Codes) -> Ints:
        """Returns each node's column, or -1 for a leaf, and gives that column's cells a branch.

        Weights are in parts, `unit` to a row. Branches are numbered from 0, with none empty.
        """


@dataclass(frozen=True)
class GrownTree:
    """Nodes in level order, so that each comes after its parent and beside its siblings."""

    parents: Ints
    """-1 for the root."""
    weights: Floats
    """[node, class], in rows."""
    whole: Ints
    """[node, class]: the rows that meet every condition on the way."""
    splits: dict[int, Split]
    """By node. Pruning a node is removing it from here."""

    def children(self, node: int) -> range:
        return range(*self.parents.searchsorted([node, node + 1]))


def grow(
    data: Dataset, splitter: Splitter, max_depth: int | None, min_leaf: int, progress: Progress
) -> GrownTree:
    rows = TreeRows(data)
    weights, whole = [data.class_counts[None] * rows.unit], [data.class_counts[None]]
    parents = [np.array([-1])]
    splits: dict[int, Split] = {}
    first_node = 0
    while max_depth is None or len(parents) <= max_depth:
        totals = weights[-1].sum(axis=1)
        mixed = weights[-1].max(axis=1) < totals
        open_nodes = np.flatnonzero(mixed & (totals >= 2 * min_leaf * rows.unit))
        if not len(open_nodes):
            break
        # A level costs about as much as it has rows left to sort out.
        settled = 1 - totals[open_nodes].sum() / weights[0].sum()
        done = max(settled, (len(parents) - 1) / (max_depth or len(parents) + 10))
        level = []
        for nodes, histograms in rows.histograms(open_nodes):
            progress.report(done)
            level += _splits(nodes, histograms, splitter, rows.unit)
        if not level:
            break
        splits |= {first_node + split.node: split for split in level}
        widths = [int(split.branches.max()) + 1 for split in level]
        parents.append(np.repeat([first_node + split.node for split in level], widths))
        first_node += len(totals)
        level_weights, level_whole = rows.divide(level)
        weights.append(level_weights)
        whole.append(level_whole)
    in_rows = np.concatenate(weights) / rows.unit
    return GrownTree(np.concatenate(parents), in_rows, np.concatenate(whole), splits)


def _splits(nodes: Ints, histograms: Histograms, splitter: Splitter, unit: int) -> list[Split]:
    starts, codes, _, weights = histograms
    branches = np.empty(len(codes), np.uint16)
    chosen = splitter.choose(histograms, unit, branches)
    columns = (len(starts) - 1) // len(nodes)
    splits = []
    for at in np.flatnonzero(chosen >= 0):
        start, end = starts[at * columns + chosen[at] :][:2].tolist()
        known = slice(end - np.count_nonzero(codes[start:end]), end)
        # Copies, since a view would keep the whole batch in memory.
        cells = codes[known].copy(), branches[known].copy(), weights[known].copy()
        splits.append(Split(int(nodes[at]), int(chosen[at]), *cells))
    return splits
