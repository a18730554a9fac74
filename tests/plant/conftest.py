import pytest

import rootrule
from tests.tables import tool_faults


@pytest.fixture
def stocked(tmp_path):
    """A store's URL, where `lots` is live: tool B is bad in version 1, and tool A in version 2."""
    return stock(f"sqlite:///{tmp_path}/rules.db")


def stock(url, tools="BA"):
    with rootrule.local(url) as rr:
        for tool in tools:
            rr.train(tool_faults(tool), target="y", name="lots", method="c45", folds=0)
    return url
