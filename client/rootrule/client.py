"""The SDK's blocking client."""

from rootrule.calls.diagnosis import DiagnosisCalls
from rootrule.calls.exchange import ExchangeCalls
from rootrule.calls.studies import StudyCalls
from rootrule.calls.training import TrainingCalls
from rootrule.channel import DEFAULT_TIMEOUT


class Client(TrainingCalls, ExchangeCalls, StudyCalls, DiagnosisCalls):
    """Trains, manages and diagnoses. One client may be shared between threads."""


def connect(
    address: str | None = None,
    *,
    diagnosis: str | None = None,
    token: str | None = None,
    author: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Client:
    """Connects to running services.

    `address` is the training service's "host:port". Give `diagnosis` too when that service
    runs apart, or alone to diagnose only. `author` goes into the history, and defaults to the
    user's login name. `timeout`, in seconds, bounds each call that carries no table.
    """
    return Client(address, diagnosis, token=token, author=author, timeout=timeout)
