"""A rule set as bytes: the form in which it is stored and sent."""

from datetime import datetime
from typing import Any

from google.protobuf.message import Message

from rootrule.evaluation import LaterPeriod, Scores
from rootrule.rule_set import Combiner, Node, Provenance, RuleSet
from rootrule.rules import Condition, Rule
from rootrule.schema import Schema
from rootrule.v1 import rule_set_pb2 as pb
from rootrule.wire.messages import enum_name, from_message, to_message

_COMBINERS = {pb.Combiner.Value(enum_name(combiner)): combiner for combiner in Combiner}
_OPTIONAL_PARTS: dict[str, tuple[type, type[Message]]] = {
    "provenance": (Provenance, pb.Provenance),
    "cross_validation": (Scores, pb.Scores),
    "later_period": (LaterPeriod, pb.LaterPeriod),
}


def condition_message(condition: Condition) -> pb.Condition:
    fields: dict[str, Any] = condition.to_dict()
    column = fields.pop("column")
    if condition.missing:
        return pb.Condition(column=column, missing=True)
    if condition.values:
        return pb.Condition(column=column, values=pb.Values(**fields))
    if isinstance(condition.above or condition.at_most, datetime):
        return pb.Condition(column=column, period=pb.Period(**fields))
    return pb.Condition(column=column, interval=pb.Interval(**fields))


def condition_from(message: pb.Condition) -> Condition:
    match message.WhichOneof("test"):
        case "values":
            return Condition(message.column, tuple(message.values.values))
        case "interval":
            ends = {field.name: end for field, end in message.interval.ListFields()}
        case "period":
            ends = {f.name: datetime.fromisoformat(end) for f, end in message.period.ListFields()}
        case _:
            return Condition(message.column, missing=True)
    return Condition(message.column, **ends)


def serialise(rule_set: RuleSet) -> bytes:
    """Equal rule sets give equal bytes. The reference is no part of them."""
    parts: dict[str, Any] = {
        name: to_message(part, message_type)
        for name, (_, message_type) in _OPTIONAL_PARTS.items()
        if (part := getattr(rule_set, name))
    }
    message = pb.RuleSet(
        schema=to_message(rule_set.schema, pb.Schema),
        combiner=pb.Combiner.Value(enum_name(rule_set.combiner)),
        default=rule_set.default,
        notes=rule_set.notes,
        **parts,
    )
    positions: dict[Condition, int] = {}

    def position(condition: Condition) -> int:
        return positions.setdefault(condition, len(positions))

    for rule in rule_set.rules:
        message.rules.add(
            conditions=list(map(position, rule.conditions)),
            outcome=rule.outcome,
            tp=rule.tp,
            fp=rule.fp,
            fn=rule.fn,
            tn=rule.tn,
        )
    for node in rule_set.tree:
        message.tree.add(
            parent=node.parent,
            condition=node.condition and position(node.condition),
            weights=node.weights,
            rule=node.rule,
        )
    message.conditions.extend(map(condition_message, positions))
    return message.SerializeToString(deterministic=True)


def parse(data: bytes, ref: str) -> RuleSet:
    message = pb.RuleSet.FromString(data)
    condition = [condition_from(each) for each in message.conditions].__getitem__
    parts: dict[str, Any] = {
        name: from_message(getattr(message, name), value_type)
        for name, (value_type, _) in _OPTIONAL_PARTS.items()
        if message.HasField(name)  # type: ignore[arg-type]
    }
    return RuleSet(
        schema=from_message(message.schema, Schema),
        combiner=_COMBINERS[message.combiner],
        rules=[
            Rule(r.tp, r.fp, r.fn, r.tn, tuple(map(condition, r.conditions[:])), r.outcome)
            for r in message.rules
        ],
        default=list(message.default),
        tree=[
            Node(
                node.parent if node.HasField("parent") else None,
                condition(node.condition) if node.HasField("condition") else None,
                tuple(node.weights[:]),
                node.rule if node.HasField("rule") else None,
            )
            for node in message.tree
        ],
        notes=list(message.notes),
        ref=ref,
        **parts,
    )
