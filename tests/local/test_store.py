"""What is particular to the embedded store. tests/contract holds what it shares with the real server."""

import asyncio
import itertools
import sqlite3
import subprocess
import sys

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP, FRAMEWORK, POD, owner_reference
from framework_ctl.local.errors import LocalError, StorageError
from framework_ctl.local.garbage import collect_garbage
from framework_ctl.local.store import Store


def thing(name, owner=None, **meta):
    if owner:
        meta["ownerReferences"] = [owner_reference(CONFIG_MAP, "owner", owner["metadata"]["uid"])]
    return {"metadata": {"namespace": "default", "name": name, **meta}}


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


async def test_same_calls_give_the_same_changes():
    async def play():
        uids, changes = itertools.count(), []
        store = Store(clock=lambda: 5, new_uid=lambda: f"uid-{next(uids)}")
        store.subscribe(changes.append)
        made = await store.create(FRAMEWORK, thing("", generateName="job-"))
        await store.update(FRAMEWORK, made)
        await store.update(FRAMEWORK, {"metadata": made["metadata"], "status": {"a": 1}}, "status")
        await store.delete(FRAMEWORK, "default", made["metadata"]["name"], uid="uid-0")
        return changes

    changes = await play()
    assert [change.type for change in changes] == ["ADDED", "MODIFIED", "DELETED"]
    assert changes == await play()


async def test_a_watch_older_than_the_history_expires():
    store = Store(history=2)
    made = [await store.create(CONFIG_MAP, thing(name)) for name in "abcd"]
    old, recent = (store.watch(CONFIG_MAP, "", "", m["metadata"]["resourceVersion"]) for m in made[:2])
    assert (await anext(recent)).object == made[2]
    with pytest.raises(ApiError) as error:
        await anext(old)
    assert error.value.status == 410


async def test_foreground_deletion_waits_for_a_running_pod():
    store = Store()
    collector = asyncio.create_task(collect_garbage(store))
    top = await store.create(CONFIG_MAP, thing("top"))
    middle = await store.create(CONFIG_MAP, thing("middle", top, finalizers=["foregroundDeletion"]))
    spec = {"nodeName": "n", "containers": [{"name": "c", "image": "i"}]}
    pod = await store.create(POD, thing("pod", middle) | {"spec": spec})
    await store.delete(CONFIG_MAP, "default", "top", uid=top["metadata"]["uid"])
    await settle()
    assert store.peek(POD, "default", "pod")["metadata"]["deletionGracePeriodSeconds"] == 30
    assert store.peek(CONFIG_MAP, "default", "middle")
    await store.delete(POD, "default", "pod", uid=pod["metadata"]["uid"], grace_seconds=0)
    await settle()
    assert store.objects(CONFIG_MAP) == []
    collector.cancel()


async def test_two_stores_on_one_file_see_each_other(tmp_path):
    one, two, heard = Store(tmp_path / "db"), Store(tmp_path / "db"), []
    one.subscribe(heard.append)
    made = await two.create(CONFIG_MAP, thing("a"))
    watch = one.watch(CONFIG_MAP, "", "", made["metadata"]["resourceVersion"])
    event = asyncio.ensure_future(anext(watch))
    await settle()
    changed = await two.patch(CONFIG_MAP, "default", "a", {"data": {"k": "v"}})
    assert await event == ("MODIFIED", changed)
    with pytest.raises(ApiError, match="modified"):
        await one.update(CONFIG_MAP, made)
    await two.delete(CONFIG_MAP, "default", "a", uid=made["metadata"]["uid"])
    again = await two.create(CONFIG_MAP, thing("a"))
    assert await one.get(CONFIG_MAP, "default", "a") == again
    assert [change.type for change in heard] == ["ADDED", "MODIFIED", "DELETED", "ADDED"]


def test_a_newer_format_is_refused(tmp_path):
    Store(tmp_path / "db").close()
    sqlite3.connect(tmp_path / "db").execute("PRAGMA user_version = 99")
    with pytest.raises(LocalError, match="format version 99"):
        Store(tmp_path / "db")


async def test_a_full_disk_loses_nothing(tmp_path):
    store = Store(tmp_path / "db")
    kept = await store.create(CONFIG_MAP, thing("a"))
    store._disk._db.execute("PRAGMA max_page_count = 8")
    with pytest.raises(StorageError, match="disk is full"):
        await store.update(CONFIG_MAP, kept | {"data": {"k": "x" * 500_000}})
    assert store.objects(CONFIG_MAP) == Store(tmp_path / "db").objects(CONFIG_MAP) == [kept]


WRITER = """
import asyncio, itertools, pathlib, sys
from framework_ctl.api.resources import CONFIG_MAP
from framework_ctl.local.store import Store
async def main():
    store = Store(pathlib.Path(sys.argv[1]))
    for n in itertools.count():
        await store.create(CONFIG_MAP, {"metadata": {"namespace": "default", "name": str(n)}})
        print(n, flush=True)
asyncio.run(main())
"""


def test_every_answered_write_survives_a_kill(tmp_path):
    with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / "db"], stdout=subprocess.PIPE) as writer:
        answered = {writer.stdout.readline().decode().strip() for _ in range(300)}
        writer.kill()
    assert answered <= {obj["metadata"]["name"] for obj in Store(tmp_path / "db").objects(CONFIG_MAP)}
