"""The compiled rules answer as a plain reading of the printed ones does."""

import pytest

from rootrule import Column, ColumnType, Combiner, Condition, Rule, RuleSet, Schema
from rootrule_service.match.matcher import Matcher
from tests import reference
from tests.tables import random_table, records


def new_records(seed, trained):
    table = random_table(seed + 100, 80, gaps=0.15)
    return records(table.assign(x=table.x.clip(trained.x.min(), trained.x.max())))


@pytest.mark.parametrize("seed", range(8))
def test_a_tree(train, seed):
    table = random_table(seed, gaps=0.1 * (seed % 2))
    rule_set = train(table, prune=False)
    matcher = Matcher(rule_set)
    for record in new_records(seed, table):
        verdict = matcher.diagnose(record)
        expected = reference.tree_probabilities(rule_set, record)
        assert dict(verdict.candidates) == pytest.approx(
            dict(zip(matcher.classes, expected, strict=True))
        )
        fired = [at for at, rule in enumerate(rule_set.rules) if reference.fires(rule, record)]
        assert verdict.fired == fired
        assert (verdict.status == "MATCHED") == bool(fired)


@pytest.mark.parametrize("seed", range(8))
def test_a_ranked_list(train, seed):
    table = random_table(seed, 300)
    support = 0.02 if seed % 2 else 0.06
    rule_set = train(table, method="association", min_support=support, keep_all=True)
    bounds = [rule.confidence_bound for rule in rule_set.rules]
    assert bounds == pytest.approx(sorted(bounds, reverse=True))
    matcher = Matcher(rule_set)
    for record in new_records(seed, table):
        verdict = matcher.diagnose(record)
        status, fired = reference.best_rule_answer(rule_set, record)
        assert (verdict.status, [rule_set.rules[at] for at in verdict.fired]) == (status, fired)
        chances = [candidate.probability for candidate in verdict.candidates]
        assert chances == sorted(chances, reverse=True)
        assert sum(chances) <= 1 + 1e-9
        assert not fired or verdict.candidates[0].outcome == fired[0].outcome


@pytest.mark.parametrize("method", ["c45", "association"])
@pytest.mark.parametrize("seed", range(6))
def test_stored_counts_are_of_the_rows_that_meet_the_printed_conditions(rr, train, method, seed):
    table = random_table(seed, 900, gaps=0.05 * seed)
    rule_set = train(table, method=method)
    assert rule_set.rules
    for rule in rule_set.rules:
        assert (rule.tp, rule.fp, rule.fn, rule.tn) == reference.four_counts(rule, table)
    assert rr.evaluate(rule_set.ref, table).rules == rule_set.rules


def test_a_rule_can_ask_for_a_missing_value():
    gauge = Column("gauge", ColumnType.NUMBER, minimum=0, maximum=9)
    schema = Schema(Column("y", ColumnType.CATEGORY, ["bad", "good"]), [gauge])
    rule = Rule(9, 0, 0, 9, (Condition("gauge", missing=True),), "bad")
    matcher = Matcher(RuleSet(schema, Combiner.BEST_RULE, [rule], [0, 9]))
    assert [matcher.diagnose({"gauge": cell}).fired for cell in (None, 3, "?!")] == [[0], [], []]
