"""The versions that a diagnosis service holds in memory, kept in step with the store."""

import logging
import threading

from rootrule.errors import Error, Unavailable
from rootrule.versions import NameInfo
from rootrule_service.server.served import Served
from rootrule_service.store import refs
from rootrule_service.store.refs import Ref
from rootrule_service.store.store import Store

POLL_SECONDS = 0.25

_MOST_UNALIASED = 32

_log = logging.getLogger(__name__)


class Catalog:
    """With `preload`, an alias moves only once its new version is compiled, and stays on the
    old one if that fails. Without, versions are compiled when first asked for.
    """

    def __init__(self, store: Store, preload: bool) -> None:
        self._store = store
        self._preload = preload
        self._lock = threading.RLock()
        self._revision = -1
        self._names: dict[str, NameInfo] = {}
        self._loaded: dict[Ref, Served] = {}
        self.ready: dict[str, Served] = {}
        """By reference as callers spell it. Replaced whole, so it is read without the lock."""
        self._failure = ""
        self._closing = threading.Event()
        self._refresh()
        store.listeners.append(self.sync)
        self._poller = threading.Thread(target=self._poll, name="rootrule-poll", daemon=True)
        self._poller.start()

    def close(self) -> None:
        self._closing.set()
        self._poller.join()

    def load(self, text: str) -> Served:
        """For a reference that is not `ready`. It may wait on the store."""
        ref = Ref.parse(text)
        with self._lock:
            try:
                exact = self._resolve(ref)
            except Error:
                # It may have been stored since the last poll.
                self._refresh()
                exact = self._resolve(ref)
            served = self._version(exact)
            self._trim()
            self.ready = self.ready | {text: served}
            return served

    def sync(self) -> None:
        """Catches up with the store. If that is down, what is in memory goes on serving."""
        try:
            self._refresh()
            self._failure = ""
        except Error as error:
            if str(error) != self._failure:
                _log.warning("Serving the versions in memory. %s", error)
            self._failure = str(error)

    def _poll(self) -> None:
        while not self._closing.wait(POLL_SECONDS):
            try:
                self.sync()
            except Exception:
                _log.exception("Could not follow the store")

    def _refresh(self) -> None:
        revision = self._store.revision()
        if revision == self._revision:
            return
        with self._lock:
            names = {info.name: info for info in self._store.names()}
            if self._preload:
                for info in names.values():
                    self._compile_aliases(info)
            self._names, self._revision = names, revision
            self.ready = self._still_ready()
            self._trim()

    def _compile_aliases(self, info: NameInfo) -> None:
        for alias, version in info.aliases.items():
            try:
                self._version(Ref(info.name, version))
            except Unavailable:
                raise
            except Error as error:
                _log.error("%s@%s stays where it was. %s", info.name, alias, error)
                if known := self._names.get(info.name):
                    info.aliases[alias] = known.aliases.get(alias, version)

    def _resolve(self, ref: Ref) -> Ref:
        info = self._names.get(ref.name)
        if info is None:
            raise refs.unknown_name(ref.name, list(self._names))
        if info.retired:
            raise refs.retired(info)
        return Ref(ref.name, ref.version_in(info))

    def _version(self, exact: Ref) -> Served:
        if exact not in self._loaded:
            self._loaded[exact] = Served(self._store.get(exact))
        return self._loaded[exact]

    def _still_ready(self) -> dict[str, Served]:
        ready = {}
        for text in self.ready:
            try:
                ready[text] = self._loaded[self._resolve(Ref.parse(text))]
            except (Error, KeyError):
                continue
        return ready

    def _trim(self) -> None:
        """Forgets the oldest of the versions that no alias names."""
        unaliased = [
            exact
            for exact in self._loaded
            if exact.name not in self._names
            or exact.selector not in self._names[exact.name].aliases.values()
        ]
        for exact in unaliased[:-_MOST_UNALIASED]:
            del self._loaded[exact]
        if len(unaliased) > _MOST_UNALIASED:
            self.ready = self._still_ready()
