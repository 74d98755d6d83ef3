"""The SQLite file behind a store. Any number of processes may read and write it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson

from framework_ctl.api.resources import JSON, Resource
from framework_ctl.local.errors import LocalError, StorageError

FORMAT_VERSION = 1
# With less room than this, SQLite can't make its index and log.
_LEAST_FREE_BYTES = 64 * 1024

# A deleted object keeps its row, with no body, so that other processes learn of the deletion.
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS objects (
    version INTEGER PRIMARY KEY, uid TEXT NOT NULL UNIQUE, resource BLOB NOT NULL,
    namespace TEXT NOT NULL, name TEXT NOT NULL, body BLOB
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def check_format(where: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise LocalError(
            f"{where} has format version {version}, and this framework-ctl reads only up to "
            f"{FORMAT_VERSION}: upgrade it, or use another --state-dir"
        )


class Disk:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._open()
        self._let_others_in()

    def _open(self) -> None:
        """Sharing takes an index file. With no room for one, SQLite does without by locking others out."""
        try:
            self._connect(alone=False)
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM"):
                raise
            self._connect(alone=True)

    def _connect(self, *, alone: bool) -> None:
        db = sqlite3.connect(self._path, isolation_level=None, timeout=2 if alone else 30)
        try:
            if alone:
                db.execute("PRAGMA locking_mode = EXCLUSIVE")
            version = db.execute("PRAGMA user_version").fetchone()[0]
            check_format(self._path, version)
            db.execute("PRAGMA synchronous = NORMAL")
            if not version:
                db.executescript(_SCHEMA)
        except BaseException:
            db.close()
            raise
        self._db, self._alone = db, alone

    def _let_others_in(self) -> None:
        """A connection that locks others out lasts for one transaction."""
        if self._alone:
            self._db.close()

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            cause = str(error)
            with suppress(OSError):
                room = os.statvfs(self._path.parent)
                if room.f_blocks and room.f_bavail * room.f_frsize < _LEAST_FREE_BYTES:
                    cause = f"the disk is full ({error})"
            raise StorageError(f"cannot use the store {self._path}: {cause}") from error

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        """One snapshot; with `write`, no other process writes meanwhile."""
        with self._errors():
            if self._alone:
                self._open()
            try:
                self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                try:
                    yield
                    self._db.commit()
                finally:
                    self._db.rollback()
            finally:
                self._let_others_in()

    def version(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(version), 1) FROM objects").fetchone()[0])

    def resources(self) -> list[Resource]:
        rows = self._db.execute("SELECT DISTINCT resource FROM objects").fetchall()
        return [Resource(*orjson.loads(resource)) for (resource,) in rows]

    def load(self, resource: Resource) -> list[JSON]:
        query = "SELECT body FROM objects WHERE resource = ? AND body IS NOT NULL"
        return [orjson.loads(body) for (body,) in self._db.execute(query, (orjson.dumps([*resource]),))]

    def since(self, version: int) -> list[tuple[int, Resource, str, str, bytes | None]]:
        """The last change to each object that changed after a version, oldest first."""
        query = "SELECT version, resource, namespace, name, body FROM objects WHERE version > ? ORDER BY 1"
        rows = self._db.execute(query, (version,))
        return [(row[0], Resource(*orjson.loads(row[1])), row[2], row[3], row[4]) for row in rows]

    def put(self, resource: Resource, meta: JSON, body: bytes | None) -> None:
        key = (meta["uid"], orjson.dumps([*resource]), meta.get("namespace", ""), meta["name"])
        self._db.execute(
            "REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?)", (int(meta["resourceVersion"]), *key, body)
        )
