"""The SQLite file behind a store. Any number of processes may read and write it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson

from framework_ctl.api.resources import JSON, Resource
from framework_ctl.local.errors import LocalError, StorageError

FORMAT_VERSION = 1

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
            self._db = sqlite3.connect(path, isolation_level=None, timeout=30)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            check_format(path, version)
            self._db.execute("PRAGMA synchronous = NORMAL")
            if not version:
                self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"cannot use the store {self._path}: {error}") from error

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        """One snapshot; with `write`, no other process writes meanwhile."""
        with self._errors():
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self._db.commit()
            finally:
                self._db.rollback()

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
