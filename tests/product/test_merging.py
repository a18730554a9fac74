from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import rootrule
from tests import reference
from tests.tables import numeric_table, random_table, repeated, tool_faults


@pytest.fixture
def merge(rr, name):
    return lambda *trees, **options: rr.merge([t.ref for t in trees], name=name, **options)


def counts(rule_set):
    return {rule.text: (rule.tp, rule.fp) for rule in rule_set.rules}


def content(rule_set):
    return replace(rule_set, ref="", provenance=None, notes=[])


def test_equal_tests_add_their_counts(train, merge):
    one = train(repeated("tool y", (9, "A", "bad"), (1, "A", "good"), (10, "B", "good")))
    other = train(repeated("Tool y", (6, "a", "bad"), (20, "B", "good"), (5, "C", "scrap")))
    merged = merge(one, other)
    assert counts(merged) == {
        "Tool = A → bad": (15, 1),
        "Tool = B → good": (30, 0),
        "Tool = C → scrap": (5, 0),
    }
    assert (merged.provenance.parents, merged.provenance.rows) == ([one.ref, other.ref], 51)
    assert "option" not in merged.draw()


BY_TOOL = repeated("tool y", (30, "A", "bad"), (10, "A", "good"), (40, "B", "good"))
BY_SHIFT = repeated("shift y", (12, "day", "good"), (12, "night", "bad"))


@pytest.mark.parametrize(
    ("vote", "outcome"), [("strong", "good"), ("pooled", "bad"), (None, "bad")]
)
def test_differing_roots_are_options_and_vote(rr, train, merge, vote, outcome):
    merged = merge(train(BY_TOOL), train(BY_SHIFT), vote=vote)
    assert merged.draw().split("\n") == [
        "all rows: good 60% of 104",
        "├─ option 1",
        "│  ├─ shift = day → good 100% of 12 (rule 1)",
        "│  └─ shift = night → bad 100% of 12 (rule 2)",
        "└─ option 2",
        "   ├─ tool = A → bad 75% of 40 (rule 3)",
        "   └─ tool = B → good 100% of 40 (rule 4)",
    ]
    answer = rr.diagnose(merged.ref, {"tool": "A", "shift": "day"})
    assert (answer.status, answer.outcome, answer.fired) == ("MATCHED", outcome, 2)
    assert answer.rules[0].outcome == outcome
    # Only the smaller site's leaves are too weak to overturn 40 good lots.
    assert rr.diagnose(merged.ref, {"tool": "B"}).status == "MATCHED"
    assert rr.diagnose(merged.ref, {"shift": "night"}).status == "INCOMPLETE"


@pytest.mark.parametrize("make", [random_table, numeric_table])
def test_neither_order_nor_grouping_nor_repeats_matter(train, merge, make):
    trees = [train(make(seed, 300).drop(columns=gone)) for seed, gone in enumerate("cxz")]
    expected = content(merge(*trees))
    for first, second, third in permutations(trees):
        assert content(merge(first, second, third)) == expected
        assert content(merge(merge(first, second), merge(second, third), third)) == expected


def test_one_training_set_counts_once_however_it_was_learned(train, merge):
    table = random_table(0, 300)
    tree = train(table)
    merged = merge(tree, train(table[::-1]))
    assert counts(merged) == counts(tree)
    assert "counted once" in merged.notes[0]
    varied = merge(tree, train(table, method="cart", ignore=["c"]), train(table, max_depth=1))
    assert sum(varied.tree[0].weights) == varied.provenance.rows == 300
    for rule in varied.rules:
        assert (rule.tp, rule.fp, rule.fn, rule.tn) == reference.four_counts(rule, table)


def test_merged_regression_trees_pool_their_means(rr, train, merge):
    sites = [repeated("tool y", (n, "A", a), (n, "B", 99.5)) for n, a in [(10, 80.5), (30, 90.5)]]
    merged = merge(*(train(site, types={"y": "number"}) for site in sites))
    assert merged.rules[0].inside == pytest.approx((40, 88, 18.75**0.5))
    assert rr.diagnose(merged.ref, {"tool": "A"}).outcome == 88


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (tool_faults().rename(columns={"y": "z"}), {"target": "z"}, "predicts 'y' and .* 'z'"),
        (tool_faults(), {"types": {"heat": "category"}}, "'heat' is a number in .* a category"),
        (tool_faults().assign(y=np.arange(93.0)), {}, "'y' is a category in .* a number"),
        (tool_faults().assign(y=np.arange(93.0)), {"cut": 40}, "a number cut at 40"),
        (tool_faults(), {"method": "association"}, "no tree.*Train it again with the method c45"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(rr, train, merge, name, table, options, message):
    trees = train(tool_faults()), train(table, **options)
    with pytest.raises(rootrule.InvalidInput, match=message):
        merge(*trees)
    assert len(rr.versions(name)) == 2


def test_a_merge_needs_two_known_trees(rr, train, name):
    train(tool_faults())
    with pytest.raises(rootrule.InvalidInput, match="list of 2"):
        rr.merge(name, name=name)
    with pytest.raises(rootrule.NotFound):
        rr.merge([name, "absent"], name=name)


def test_validation_prunes_what_does_not_help_but_not_what_it_cannot_judge(rr, train, merge):
    good = train(tool_faults())
    wrong = train(repeated("heat y", (200, 15, "bad"), (200, 30, "good")))
    elsewhere = train(BY_SHIFT)
    validation = tool_faults(rows=61)
    pruned = merge(good, wrong, elsewhere, validation=validation)
    assert counts(pruned) == counts(good) | counts(elsewhere)
    assert "Pruned 1 option" in pruned.notes[0]
    full = merge(good, wrong, elsewhere)
    assert rr.evaluate(full.ref, validation).accuracy < rr.evaluate(pruned.ref, validation).accuracy
    assert counts(merge(pruned, good)) == counts(pruned)


def month(number, bad="B", days=28):
    table = tool_faults(bad)
    days = pd.to_timedelta(table.index % days, "D")
    return table.assign(at=pd.Timestamp(2026, number, 1) + days)


def test_overlapping_periods_get_a_note(train, merge):
    assert merge(train(month(1)), train(month(2))).notes == []
    assert "periods overlap" in merge(train(month(1, days=40)), train(month(2))).notes[0]


def test_retraining_into_a_tree_keeps_only_the_latest_periods(rr, train, merge):
    tree = train(month(1, "A"), method="cart", max_depth=2)
    # March comes before February, and is still the later period.
    for number in (3, 2, 4):
        parent, tree = tree, train(month(number), merge_into=tree.ref, keep_periods=2, folds=3)
        assert tree.provenance.parents == [parent.ref]
    options = tree.provenance.options
    assert (options.method, options.max_depth, tree.cross_validation.rows) == ("cart", 2, 93)
    assert "Retired 1 older period" in tree.notes[0]
    latest = (train(month(number), method="cart", max_depth=2) for number in (3, 4))
    assert tree.rules == merge(*latest).rules
    again = train(month(4), merge_into=tree.ref)
    assert (again.rules, again.cross_validation) == (tree.rules, None)
    with pytest.raises(rootrule.InvalidInput, match="takes its method"):
        train(month(5), merge_into=tree.ref, method="c45")


def test_a_new_period_is_read_as_its_parent_was(train):
    first = train(repeated("tool y", (9, "07", 80.5), (9, "8", 95.5), (9, "9", 96)), cut="kmeans")
    second = train(
        repeated("tool y", (9, "8", 95.5), (9, "9", 99), (9, "10", 70)), merge_into=first.ref
    )
    assert second.schema.target.cut == first.schema.target.cut
    assert counts(second)["tool = 8 → high"] == (18, 0)
