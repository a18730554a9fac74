"""`rootrule demo`."""

from tempfile import TemporaryDirectory

import rootrule
from rootrule.cli.output import print_notes, progress_bar, say
from rootrule.cli.views import DEFAULT_LIMIT, print_rule_set
from rootrule.simulated import fault_log

_ROWS = 2000
_NEW_FAULT = {
    "line": "overhead",
    "weather": "rain",
    "wind_kmh": 62,
    "load_percent": 71,
    "age_years": 12,
}


def demo() -> None:
    """Learn from a simulated fault log, and diagnose a new fault. Nothing is kept."""
    say(f"Learning from {_ROWS:,} simulated outages of a power distribution network.", "bold")
    say("The very first run takes longer, while the kernels are compiled.")
    with TemporaryDirectory() as store, rootrule.local(store) as client:
        with progress_bar() as show:
            rules = client.train(fault_log(_ROWS), target="cause", name="outages", on_progress=show)
        say()
        print_rule_set(rules, DEFAULT_LIMIT)
        _diagnose(client, "A new fault", _NEW_FAULT)
        _diagnose(client, "The same, with the wind gauge down", _NEW_FAULT | {"wind_kmh": None})


def _diagnose(client: "rootrule.Client", title: str, fault: dict[str, object]) -> None:
    say()
    say(f"{title}: {fault}", "bold")
    answer = client.diagnose("outages", fault)
    guess = f"{answer.outcome} ({answer.probability:.0%})"
    if answer.status == rootrule.Status.MATCHED:
        rule = answer.rules[0]
        say(f"MATCHED: send a crew for {guess}.")
        say(f"Rule of {answer.ref}: {rule.text}, right in {rule.tp} of {rule.covered} outages.")
    else:
        say(f"{answer.status}: have a person look. The best guess is {guess}.")
    print_notes(answer.notes)
