"""Opens the database, brings its tables up to date, and hands out transactions."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rootrule.errors import InvalidInput, Refused, Unavailable

HEAD = "0001"
"""The newest migration. Knowing it spares each start the import of Alembic."""
MIGRATIONS = Path(__file__).with_name("migrations")

_LOCK_WAIT_SECONDS = 20
_MIGRATING = threading.Lock()


class Database:
    def __init__(self, location: str) -> None:
        """`location` is a folder, or a SQLite URL."""
        url = _url(location)
        self._place = url.database
        # The rollback journal stays: WAL does not work on network volumes.
        # Without a pool, a file that was restored from a backup is opened anew.
        self._engine = sa.create_engine(
            url, poolclass=sa.NullPool, connect_args={"timeout": _LOCK_WAIT_SECONDS}
        )
        sa.event.listen(self._engine, "connect", _set_up_connection)
        self._migrate()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Takes the write lock at once, since SQLite won't wait to upgrade a read lock."""
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except sa.exc.DBAPIError as error:
            raise Unavailable(f"The store {self._place} cannot be used: {error.orig}.") from error

    def _migrate(self) -> None:
        with self.reading() as connection:
            is_new = not sa.inspect(connection).has_table("alembic_version")
            if not is_new and connection.scalar(sa.text("SELECT * FROM alembic_version")) == HEAD:
                return

        from alembic import command, config, util

        settings = config.Config()
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        # Alembic keeps its context in module globals.
        with _MIGRATING, self.writing() as connection:
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, "head")
            except util.CommandError:
                raise Refused(
                    f"The store {self._place} was written by a newer Rootrule. Upgrade this one."
                ) from None


def _url(location: str) -> sa.URL:
    if location.startswith("sqlite:///") and not location.endswith((":memory:", ":///")):
        return sa.make_url(location)
    if "://" in location:
        raise InvalidInput("The store must be a folder, or a URL such as sqlite:///rules.db.")
    folder = Path(location).expanduser().absolute()
    if folder.is_file():
        raise InvalidInput(f"{folder} is a file. Give its folder, or the URL sqlite:///{folder}.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInput(f"{folder} cannot be the store's folder: {error.strerror}.") from None
    return sa.URL.create("sqlite", database=str(folder / "rootrule.db"))


def _set_up_connection(connection: Any, _: object) -> None:
    # Stops the driver from issuing its own BEGIN, which comes too late and not for DDL.
    connection.isolation_level = None
    connection.execute("PRAGMA foreign_keys = ON")
