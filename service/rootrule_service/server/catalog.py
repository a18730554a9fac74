"""The versions that a diagnosis service holds in memory, kept in step with the store."""

import hashlib
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from rootrule.errors import Error, Unavailable
from rootrule.versions import NameInfo
from rootrule.wire import rule_sets
from rootrule_service.server.served import Served
from rootrule_service.store import refs
from rootrule_service.store.refs import Ref
from rootrule_service.store.store import Store

POLL_SECONDS = 0.25

_MOST_UNALIASED = 32
_LOADERS = 4

_log = logging.getLogger(__name__)


class Catalog:
    """With `preload`, an alias moves only once its new version is compiled, and stays on the
    old one if that fails. Without, versions are compiled when first asked for.

    Compiling never holds the lock, so a large version delays no other name.
    """

    def __init__(self, store: Store, preload: bool) -> None:
        self._store = store
        self._preload = preload
        self._lock = threading.RLock()
        self._revision: int | None = None
        self._stored: dict[str, NameInfo] = {}
        self._served: dict[str, NameInfo] = {}
        """As stored, but for the aliases that wait for their new version."""
        self._loaded: dict[Ref, tuple[str, Served]] = {}
        """Each with its checksum, since a restored store may give a number to other rules."""
        self._attempted: set[Ref] = set()
        self.ready: dict[str, Served] = {}
        """By reference as callers spell it. Replaced whole, so it is read without the lock."""
        self._failure = ""
        self._closing = threading.Event()

        with ThreadPoolExecutor(_LOADERS) as self._loaders:
            self._refresh()
        self._loaders = ThreadPoolExecutor(_LOADERS, "rootrule-load")
        store.listeners.append(self._after_own_write)
        self._poller = threading.Thread(target=self._poll, name="rootrule-poll", daemon=True)
        self._poller.start()

    def close(self) -> None:
        self._closing.set()
        self._poller.join()
        self._loaders.shutdown(cancel_futures=True)

    def load(self, text: str) -> Served:
        """For a reference that is not `ready`. It may wait on the store."""
        ref = Ref.parse(text)
        try:
            exact = self._resolve(ref)
        except Error:
            # It may have been stored since the last poll.
            self._refresh()
            exact = self._resolve(ref)
        served = self._version(exact)
        with self._lock:
            self._publish(also=text)
        return served

    def _after_own_write(self) -> None:
        """A caller of this very process sees its promotion at once."""
        self._sync(wait=True)

    def _poll(self) -> None:
        while not self._closing.wait(POLL_SECONDS):
            self._sync()

    def _sync(self, wait: bool = False) -> None:
        """If the store is down, what is in memory goes on serving."""
        try:
            self._refresh(wait)
            self._failure = ""
        except Exception as failure:
            if str(failure) != self._failure:
                known = isinstance(failure, Error)
                _log.warning("Serving the versions in memory. %s", failure, exc_info=not known)
            self._failure = str(failure)

    def _refresh(self, wait: bool = False) -> None:
        with self._lock:
            revision = self._store.revision()
            if revision == self._revision:
                return
            stored, checksums = self._store.names(), self._store.checksums(self._loaded)
            self._loaded = {ref: it for ref, it in self._loaded.items() if it[0] == checksums[ref]}
            self._stored, self._revision = {info.name: info for info in stored}, revision
            wanted = _aliased(self._stored) - self._loaded.keys() if self._preload else set()
            loads = [self._loaders.submit(self._prepare, ref) for ref in wanted - self._attempted]
            self._attempted = wanted
            self._publish()
        for load in loads if wait else ():
            load.result()

    def _prepare(self, exact: Ref) -> None:
        try:
            self._version(exact)
        except Exception as failure:
            _log.error("%s cannot be served, so its aliases stay. %s", exact, failure)
            with self._lock:
                self._attempted.discard(exact)
                if isinstance(failure, Unavailable):
                    self._revision = None
        with self._lock:
            self._publish()

    def _version(self, exact: Ref) -> Served:
        if found := self._loaded.get(exact):
            return found[1]
        payload = self._store.payload(exact)[1]
        served = Served(rule_sets.parse(payload, str(exact)))
        with self._lock:
            self._loaded[exact] = hashlib.sha256(payload).hexdigest(), served
        return served

    def _resolve(self, ref: Ref) -> Ref:
        info = self._served.get(ref.name)
        if info is None:
            raise refs.unknown_name(ref.name, list(self._served))
        if info.retired:
            raise refs.retired(info)
        return Ref(ref.name, ref.version_in(info))

    def _publish(self, also: str | None = None) -> None:
        """Moves the aliases that can move, and forgets the oldest versions that none names."""
        self._served = {name: self._as_served(info) for name, info in self._stored.items()}
        aliased = _aliased(self._served)
        for exact in [ref for ref in self._loaded if ref not in aliased][:-_MOST_UNALIASED]:
            del self._loaded[exact]
        ready = {}
        for text in [*self.ready, also] if also else self.ready:
            try:
                ready[text] = self._loaded[self._resolve(Ref.parse(text))][1]
            except (Error, KeyError):
                continue
        self.ready = ready

    def _as_served(self, info: NameInfo) -> NameInfo:
        before = self._served.get(info.name, info).aliases if self._preload else {}
        waiting = {
            alias: before[alias]
            for alias in info.aliases.keys() & before.keys()
            if Ref(info.name, info.aliases[alias]) not in self._loaded
            and Ref(info.name, before[alias]) in self._loaded
        }
        return replace(info, aliases=info.aliases | waiting) if waiting else info


def _aliased(names: dict[str, NameInfo]) -> set[Ref]:
    return {Ref(name, version) for name in names for version in names[name].aliases.values()}
