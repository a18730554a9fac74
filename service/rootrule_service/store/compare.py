"""How two versions differ."""

from dataclasses import dataclass

from rootrule.errors import listed, shown
from rootrule.rule_set import RuleSet
from rootrule.schema import Column
from rootrule_service.data.cells import fold


@dataclass(frozen=True)
class Comparison:
    """Rules are given by their position, as in DiffRuleSetsResponse."""

    old: str
    new: str
    added: list[int]
    removed: list[int]
    changed_from: list[int]
    changed_to: list[int]
    breaking: list[str]


def compare(old: RuleSet, new: RuleSet) -> Comparison:
    before = {rule.id: position for position, rule in enumerate(old.rules)}
    after = {rule.id: position for position, rule in enumerate(new.rules)}

    def counts(rule_set: RuleSet, position: int) -> tuple[int, ...]:
        rule = rule_set.rules[position]
        return rule.tp, rule.fp, rule.fn, rule.tn

    changed = [
        id for id in after if id in before and counts(old, before[id]) != counts(new, after[id])
    ]
    return Comparison(
        old.ref,
        new.ref,
        added=[position for id, position in after.items() if id not in before],
        removed=[position for id, position in before.items() if id not in after],
        changed_from=[before[id] for id in changed],
        changed_to=[after[id] for id in changed],
        breaking=breaking_changes(old, new),
    )


def breaking_changes(old: RuleSet, new: RuleSet) -> list[str]:
    """What a caller that was written for `old` would get wrong with `new`."""
    changes = []
    was, now = old.schema.target, new.schema.target
    if fold(was.name) != fold(now.name):
        changes.append(f"It predicts {shown(now.name)} rather than {shown(was.name)}.")
    sent = {fold(column.name): column for column in old.fields}
    if needed := [column.name for column in new.fields if fold(column.name) not in sent]:
        changes.append(f"It needs new input fields: {listed(needed)}.")
    for column in new.fields:
        earlier = sent.get(fold(column.name), column)
        if _kind(earlier, old) != _kind(column, new):
            changes.append(
                f"It reads {shown(column.name)} as {_kind(column, new)} rather than "
                f"{_kind(earlier, old)}."
            )
    return changes


def _kind(column: Column, rule_set: RuleSet) -> str:
    if column.is_discrete:
        return "a category"
    if column.zoned:
        return f"a time in {rule_set.schema.timezone or 'a stated zone'}"
    return f"a {column.type}"
