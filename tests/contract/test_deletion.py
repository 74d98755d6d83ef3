import pytest

from framework_ctl.api.resources import CONFIG_MAP, POD, owner_reference
from testbed.objects import WIDGET

HOLD = {"finalizers": ["test.example/hold"]}
RELEASE = {"metadata": {"finalizers": None}}
SCHEDULED = {"nodeName": "node"}
KINDS = pytest.mark.parametrize("resource", [POD, CONFIG_MAP, WIDGET], ids=lambda r: r.kind)


def owned(*owners):
    references = [
        owner_reference(WIDGET if owner["kind"] == "Widget" else CONFIG_MAP, meta["name"], meta["uid"])
        | {"controller": owner is owners[0]}
        for owner in owners
        for meta in [owner["metadata"]]
    ]
    return {"ownerReferences": references}


def deleting(obj):
    return "deletionTimestamp" in obj["metadata"]


def grace(obj):
    return obj["metadata"]["deletionGracePeriodSeconds"]


@KINDS
async def test_what_nothing_holds_goes_at_once(api, resource):
    obj = await api.create(resource)
    assert await api.delete(obj, grace_seconds=30) is None
    assert await api.find(obj) is None


@KINDS
async def test_a_finalizer_holds_an_object(api, resource):
    obj = await api.create(resource, meta=HOLD)
    held = await api.delete(obj)
    assert deleting(held)
    assert held == await api.find(obj) == await api.delete(obj)
    with api.refused(409, "AlreadyExists"):
        await api.create(resource)
    with api.refused(422, "Invalid"):
        await api.update(held, {"finalizers": ["test.example/hold", "test.example/more"]})
    assert deleting(await api.patch(obj, {"metadata": {"deletionTimestamp": None}}))
    await api.patch(obj, RELEASE)
    assert await api.find(obj) is None


async def test_a_scheduled_pod_has_a_grace_period_that_only_shrinks(api):
    pod = await api.create(POD, spec=SCHEDULED)
    assert grace(await api.delete(pod)) == 30
    assert grace(await api.delete(pod, grace_seconds=600)) == 30
    assert grace(await api.delete(pod, grace_seconds=20)) == 20
    assert await api.delete(pod, grace_seconds=0) is None
    assert await api.find(pod) is None


async def test_a_grace_period_comes_from_the_request_or_else_the_pod(api):
    spec = SCHEDULED | {"terminationGracePeriodSeconds": 70}
    assert grace(await api.delete(await api.create(POD, "a", spec=spec))) == 70
    assert grace(await api.delete(await api.create(POD, "b", spec=spec), grace_seconds=600)) == 600


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
async def test_a_finished_pod_has_no_grace_period(api, phase):
    pod = await api.create(POD, spec=SCHEDULED)
    await api.patch(pod, {"status": {"phase": phase}}, "status")
    assert await api.delete(pod, grace_seconds=600) is None
    assert await api.find(pod) is None


async def test_a_pod_that_finishes_in_its_grace_period_goes_with_the_next_delete(api):
    pod = await api.create(POD, spec=SCHEDULED)
    await api.delete(pod)
    await api.patch(pod, {"status": {"phase": "Failed"}}, "status")
    assert deleting(await api.find(pod))
    # Without a shorter period of its own, a second request changes nothing.
    assert await api.delete(pod) is not None
    assert await api.delete(pod, grace_seconds=0) is None


async def test_a_pod_needs_both_its_grace_period_and_its_finalizers_gone(api):
    first, second = [await api.create(POD, name, HOLD, spec=SCHEDULED) for name in "ab"]
    await api.delete(first)
    await api.patch(first, RELEASE)
    assert deleting(await api.find(first))
    assert grace(await api.delete(second, grace_seconds=0)) == 0
    await api.patch(second, RELEASE)
    assert await api.find(second) is None


@KINDS
async def test_background_deletion_overrides_a_foreground_finalizer(api, resource):
    obj = await api.create(resource, meta={"finalizers": ["foregroundDeletion"]})
    assert await api.delete(obj, propagation="Background") is None
    assert await api.find(obj) is None


async def test_background_deletion_reaches_every_descendant(api):
    widget = await api.create(WIDGET)
    config = await api.create(CONFIG_MAP, meta=owned(widget))
    pod = await api.create(POD, "a", owned(config))
    running = await api.create(POD, "b", owned(config), spec=SCHEDULED)
    assert await api.delete(widget) is None
    await api.gone(config)
    await api.gone(pod)
    await api.until(running, deleting)


async def collector_has_seen(api, resource):
    """The real collector follows each kind apart, and must know of a dependent to wait for it."""
    missing = {"kind": "Widget", "metadata": {"name": "none", "uid": "00000000-0000-4000-8000-000000000000"}}
    await api.gone(await api.create(resource, "marker", owned(missing)))


async def test_foreground_deletion_waits_for_dependents(api):
    config = await api.create(CONFIG_MAP)
    pod = await api.create(POD, meta=owned(config), spec=SCHEDULED)
    await collector_has_seen(api, POD)
    held = await api.delete(config, propagation="Foreground")
    assert held["metadata"]["finalizers"] == ["foregroundDeletion"]
    await api.until(pod, deleting)
    assert deleting(await api.find(config))
    await api.delete(pod, grace_seconds=0)
    await api.gone(config)


async def test_a_foreground_finalizer_on_a_dependent_makes_it_wait_in_turn(api):
    widget = await api.create(WIDGET)
    config = await api.create(CONFIG_MAP, meta=owned(widget) | {"finalizers": ["foregroundDeletion"]})
    pod = await api.create(POD, meta=owned(config), spec=SCHEDULED)
    await collector_has_seen(api, POD)
    await api.delete(widget)
    await api.until(pod, deleting)
    assert deleting(await api.find(config))
    await api.delete(pod, grace_seconds=0)
    await api.gone(config)


async def test_foreground_deletion_with_no_dependents_lingers_only_briefly(api):
    config = await api.create(CONFIG_MAP)
    assert deleting(await api.delete(config, propagation="Foreground"))
    await api.gone(config)


async def test_orphans_are_left_without_their_reference(api):
    widget = await api.create(WIDGET)
    config = await api.create(CONFIG_MAP, meta=owned(widget))
    await collector_has_seen(api, CONFIG_MAP)
    assert (await api.delete(widget, propagation="Orphan"))["metadata"]["finalizers"] == ["orphan"]
    await api.gone(widget)
    assert "ownerReferences" not in (await api.find(config))["metadata"]


async def test_a_dependent_of_a_missing_owner_is_collected_though_the_name_is_reused(api):
    old = await api.create(WIDGET)
    await api.delete(old)
    new = await api.create(WIDGET)
    kept = await api.create(CONFIG_MAP, "kept", owned(new))
    await api.gone(await api.create(CONFIG_MAP, "late", owned(old)))
    assert await api.find(kept) == kept


async def test_a_dependent_goes_with_its_last_owner(api):
    first, second = [await api.create(WIDGET, name) for name in "ab"]
    config = await api.create(CONFIG_MAP, meta=owned(first, second))
    await api.delete(first)
    await api.until(config, lambda now: len(now["metadata"]["ownerReferences"]) == 1)
    await api.delete(second)
    await api.gone(config)
