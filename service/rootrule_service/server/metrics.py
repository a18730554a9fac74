"""The Prometheus metrics of one process; docs/operating.md has each."""

from collections.abc import Callable, Iterable
from functools import cache
from time import perf_counter

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.registry import Collector

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 60)


class Metrics:
    """Every label takes its values from the API or the store, so callers cannot add series."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._calls = self.counter("calls", "Calls that ended.", "method", "code")
        self._seconds = Histogram(
            "rootrule_call_seconds",
            "How long calls took in the server.",
            ["method"],
            registry=self.registry,
            buckets=_SECONDS,
        )

    def counter(self, name: str, about: str, *labels: str) -> Callable[..., Counter]:
        """Gives the series of some label values."""
        counter = Counter(f"rootrule_{name}", about, labels, registry=self.registry)
        return cache(counter.labels) if labels else lambda: counter

    def watch(self, collect: Callable[[], Iterable[Metric]]) -> None:
        """For figures that are read when they are scraped."""
        self.registry.register(Collected(collect))

    def timer(self, method: str) -> Callable[[float, str], None]:
        """Takes when a call began by `perf_counter`, and its status code."""
        seconds = cache(lambda: self._seconds.labels(method))

        def record(started: float, code: str) -> None:
            self._calls(method, code).inc()
            seconds().observe(perf_counter() - started)

        return record


class Collected(Collector):
    def __init__(self, collect: Callable[[], Iterable[Metric]]) -> None:
        self._collect = collect

    def collect(self) -> Iterable[Metric]:
        return self._collect()
