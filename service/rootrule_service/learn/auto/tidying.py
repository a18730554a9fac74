"""Rewrites chosen rules so that they read better, where that costs next to nothing."""

from dataclasses import replace
from itertools import permutations

import numpy as np

from rootrule_service.learn.auto.chosen import Chosen
from rootrule_service.learn.auto.clauses import Clause, Sample, clause_of, columns_of
from rootrule_service.learn.auto.weights import fit

_KEPT_WHEN_SPLIT = 0.85
_SLIGHT_RIDGE = 0.01
_SLIGHT_LOSS = 1


class Tidier:
    """A new clause takes the origin of the one that it came from."""

    def __init__(self, sample: Sample, origins: dict[Clause, str]) -> None:
        self._sample, self._origins = sample, origins

    def joined(self, chosen: Chosen, max_conditions: int) -> Chosen:
        """Of two classes, turns "A → bad" and "B → bad" into one rule, where it takes both.

        The ridge prefers two mild weights to one large one, so they are compared without it.
        """
        target = replace(chosen.fit.target, ridge=_SLIGHT_RIDGE * self._sample.unit)
        loose = replace(chosen, fit=fit(chosen.covers, target, chosen.fit.weights))
        outcomes = {clause: chosen.outcome(at) for at, clause in enumerate(chosen.clauses)}
        for weak, other in permutations(chosen.clauses, 2):
            both, label = clause_of(*weak, *other), outcomes[weak]
            if label != outcomes[other] or not {weak, other} <= {*loose.clauses}:
                continue
            hits, rows = target.values == label, self._sample.cover(both)
            found = hits[self._sample.cover(weak)]
            is_weak = found.mean() < 0.5 and hits[rows].sum() > found.sum() / 2
            if is_weak and len(columns_of(both)) <= max_conditions:
                rival = self._replaced(loose, [weak, other], [both])
                if rival.fit.data_loss < loose.fit.data_loss + _SLIGHT_LOSS * target.unit:
                    loose = rival
        return replace(loose, fit=fit(loose.covers, chosen.fit.target))

    def for_the_fault(self, chosen: Chosen, normal: int, most: int) -> Chosen:
        """Of two classes, turns "not A and not B → good" into "A → bad" and "B → bad"."""
        for clause in list(chosen.clauses):
            at = chosen.clauses.index(clause)
            opposites: list[Clause] = [(t,) for t in map(self._sample.opposite, clause) if t]
            if chosen.outcome(at) != normal or len({*chosen.clauses, *opposites}) > most + 1:
                continue
            smaller, split = chosen.without(at), self._replaced(chosen, [clause], opposites)
            holds = all(split.outcome(at) is not None for at in range(len(split.clauses)))
            saved = [smaller.fit.data_loss - each.fit.data_loss for each in (split, chosen)]
            if holds and saved[0] >= _KEPT_WHEN_SPLIT * saved[1]:
                chosen = split
        return chosen

    def for_the_few(self, chosen: Chosen) -> Chosen:
        """For a number, turns "not A → higher" into "A → lower" where A has the fewer rows."""
        for clause, rows in zip(chosen.clauses, chosen.covers, strict=True):
            test = self._sample.opposite(clause[0]) if len(clause) == 1 else None
            if test and rows.mean() > 0.5 and (self._sample.passes(test) != rows).all():
                chosen = self._replaced(chosen, [clause], [(test,)])
        return chosen

    def _replaced(self, chosen: Chosen, old: list[Clause], new: list[Clause]) -> Chosen:
        for clause in old:
            chosen = chosen.without(chosen.clauses.index(clause))
        for clause in new:
            self._origins.setdefault(clause, self._origins[old[0]])
            if clause not in chosen.clauses:
                start = np.zeros(chosen.fit.target.classes)
                chosen = chosen.plus(clause, self._sample.cover(clause), start)
        return chosen
