"""Puts the services of one process together: training, diagnosis, or both."""

import atexit
from contextlib import ExitStack
from dataclasses import dataclass

from rootrule_service.match.matcher import compile_kernels
from rootrule_service.server.catalog import Catalog
from rootrule_service.server.diagnosis_servicer import diagnosis_service
from rootrule_service.server.host import Host, Service
from rootrule_service.store.store import Store

_GRACE_SECONDS = 5


@dataclass(frozen=True)
class Running:
    addresses: dict[str, str]
    """By role."""
    _parts: ExitStack

    def stop(self) -> None:
        atexit.unregister(self.stop)
        self._parts.close()


def start(
    location: str,
    *,
    training_port: int | None,
    diagnosis_port: int | None,
    token: str | None,
    embedded: bool,
) -> Running:
    """Starts the role of each port that is given. The training port offers all that runs here.

    An `embedded` process also diagnoses, but prepares nothing before it is asked.
    """
    with ExitStack() as parts:
        store = Store(location)
        parts.callback(store.close)
        diagnosis = []
        if embedded or diagnosis_port is not None:
            if not embedded:
                compile_kernels()
            catalog = Catalog(store, preload=not embedded)
            parts.callback(catalog.close)
            diagnosis.append(diagnosis_service(catalog))

        host = Host(token)
        parts.callback(host.stop, 0 if embedded else _GRACE_SECONDS)
        addresses = {}
        if training_port is not None:
            addresses["training"] = host.listen(training_port, _training(store, parts) + diagnosis)
        if diagnosis_port is not None:
            addresses["diagnosis"] = host.listen(diagnosis_port, diagnosis)
        running = Running(addresses, parts.pop_all())
    atexit.register(running.stop)
    return running


def _training(store: Store, parts: ExitStack) -> list[Service]:
    # Imported here, so that a diagnosis process never loads the learners.
    from rootrule_service.server.desk import Desk
    from rootrule_service.server.jobs import Jobs
    from rootrule_service.server.store_servicer import store_service
    from rootrule_service.server.training_servicer import training_service

    jobs = Jobs()
    parts.callback(jobs.close)
    desk = Desk(store, jobs)
    return [training_service(store, desk), store_service(store, desk)]
