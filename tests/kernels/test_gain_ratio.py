import math

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from rootrule_service.learn.trees.counting import TreeRows
from rootrule_service.learn.trees.entropy import GainRatio
from rootrule_service.learn.trees.multiway import assign_branches, misfit
from tests import reference
from tests.tables import prepared, random_table


def test_the_reference_gives_the_worked_example():
    gain, split_information = reference.gain_and_split_information(
        2.639658688, [0.37, 0.33, 0.30], [2.522443772, 2.594235594, 2.661074065]
    )
    assert gain == pytest.approx(0.051934527, abs=1e-8)
    assert split_information == pytest.approx(1.579641206, abs=1e-8)
    assert gain / split_information == pytest.approx(0.03287742, abs=1e-8)


def best_threshold(values, labels, missing, classes):
    least = max(2, min(len(values) / (10 * classes), 25))
    sides = [[labels[values <= cut], labels[values > cut]] for cut in np.unique(values)]
    tried = [reference.split_measures(s, missing) for s in sides if min(map(len, s)) >= least]
    gain, split_information = max(tried, key=lambda measures: round(measures[0], 9))
    return gain - math.log2(len(tried)) / (len(values) + missing), split_information


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("seed", range(12))
def test_each_columns_split_is_measured_as_by_the_formulas(seed, gaps):
    data = prepared(random_table(seed, 400, gaps, classes=2).drop(columns="tool")).dataset
    rows = TreeRows(data)
    ((_, histograms),) = rows.histograms(np.array([0]))
    branches = np.empty(len(histograms.codes), np.uint16)
    splitter = GainRatio(data, min_leaf=2)
    measured = splitter.measure(histograms, rows.unit, branches)[:, 0].T

    expected = []
    for scale, codes in zip(data.scales, data.codes, strict=True):
        values, labels, missing = codes[codes > 0], data.labels[codes > 0], (codes == 0).sum()
        if scale.is_ordered:
            measures = best_threshold(values, labels, missing, 2)
        else:
            measures = reference.split_measures([labels[values == v] for v in set(values)], missing)
        expected.append(measures if measures[0] > 0 else (0, 0))
    np.testing.assert_allclose(measured, expected, atol=1e-9)

    average = np.mean([gain for gain, _ in expected if gain > 0])
    ratios = [gain / spread if 0 < gain >= average - 1e-3 else 0 for gain, spread in expected]
    assert splitter.choose(histograms, rows.unit, branches).tolist() == [np.argmax(ratios)]


@pytest.mark.parametrize("seed", range(10))
def test_misfits_add_up_to_pearsons_chi_square(seed):
    table = np.random.default_rng(seed).integers(1, 30, (6, 3))
    total = sum(misfit(row, table.sum(axis=0)) for row in table)
    assert total == pytest.approx(chi2_contingency(table).statistic)


def plain_branches(table, least):
    heavy = [at for at, row in enumerate(table) if row.sum() >= least]
    own = []
    while len(table) > 4:
        pool = np.delete(table, own, axis=0).sum(axis=0)
        limit = (pool > 0).sum() - 1
        limit += 3 * math.sqrt(2 * max(limit, 0))
        misfits = {
            at: chi2_contingency(np.array([row, pool - row])[:, pool > 0], False).statistic
            for at in heavy
            if at not in own and (row := table[at]).sum() < pool.sum()
        }
        standing_out = [
            at for at, x in misfits.items() if x > max(limit, max(misfits.values()) / 2)
        ]
        if not standing_out:
            break
        own += standing_out
    own = sorted(own or heavy)
    pool = np.delete(table, own, axis=0).sum(axis=0)
    likeness = [table[at] @ pool / table[at].sum() for at in own]
    home = np.argmax(likeness) if pool.sum() < least else len(own)
    return [own.index(at) if at in own else home for at in range(len(table))]


@pytest.mark.parametrize("seed", range(60))
def test_categories_get_the_branches_of_a_plain_search(seed):
    random = np.random.default_rng(seed)
    table = random.poisson(4, (random.integers(2, 12), 3)) + np.array([1, 0, 0])
    table[random.integers(len(table), size=2), 1] *= 9
    assert assign_branches(table, table.sum(axis=0), 12, 1).tolist() == plain_branches(table, 12)
