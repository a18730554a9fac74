"""Makes columns of patterns, and works them out for records."""

from collections.abc import Iterable, Mapping

from rootrule.patterns import ABSENT, OWN, PRESENT, FieldTest, Pattern
from rootrule.rules import Condition
from rootrule.schema import Column, ColumnType, Derivation, Operation
from rootrule_service.arrays import Floats
from rootrule_service.data import cells
from rootrule_service.data.occurrences import Evaluator
from rootrule_service.data.related import Rows


def pattern_column(description: str, pattern: Pattern) -> Column:
    inputs = [
        name
        for atom in pattern.atoms
        for name in (
            [atom.relation]
            if atom.relation != OWN
            else [*atom.variables, *(t.field for t in atom.tests)]
        )
    ]
    derivation = Derivation(Operation.PATTERN, list(dict.fromkeys(inputs)), pattern=pattern)
    if pattern.counted is not None:
        return Column(f"count[{description}]", ColumnType.NUMBER, derivation=derivation)
    return Column(f"[{description}]", ColumnType.CATEGORY, [ABSENT, PRESENT], derivation=derivation)


def pattern_of(column: Column) -> Pattern | None:
    return column.derivation.pattern if column.derivation else None


def fields_used(columns: Iterable[Column], relation: str) -> set[str]:
    return {
        field
        for pattern in filter(None, map(pattern_of, columns))
        for atom in [*pattern.atoms, *(pattern.needs.atoms if pattern.needs else [])]
        if atom.relation == relation
        for field in [*atom.variables, *(test.field for test in atom.tests)]
    }


def describe_test(test: FieldTest, field: Column) -> str:
    is_time = field.type is ColumnType.TIMESTAMP
    ends = [
        cells.time_at(end, field.zoned) if is_time and end is not None else end
        for end in (test.above, test.at_most)
    ]
    return Condition(test.field, tuple(test.values), ends[0], ends[1]).text


class Patterns:
    """Some pattern columns, compiled."""

    def __init__(self, columns: list[Column]) -> None:
        self.columns = columns
        self._evaluators = [Evaluator(each) for each in filter(None, map(pattern_of, columns))]

    def readings(self, relations: Mapping[str, Rows]) -> list[Floats]:
        return [evaluator.readings(relations) for evaluator in self._evaluators]
