import asyncio

import pytest

from framework_ctl.api.resources import CONFIG_MAP, POD
from testbed.objects import WIDGET

KINDS = pytest.mark.parametrize("resource", [POD, CONFIG_MAP, WIDGET], ids=lambda r: r.kind)


def label(value):
    return {"metadata": {"labels": {"k": value}}}


def summary(events):
    return [(kind, obj["metadata"]["name"]) for kind, obj in events]


@KINDS
async def test_a_list_holds_whole_objects_in_order_of_name(api, resource):
    assert await api.names(resource) == []
    second, first = [await api.create(resource, name) for name in "ba"]
    (page,) = [page async for page in api.cluster.list(resource, api.namespace)]
    assert list(page.items) == [first, second]
    assert int(page.resource_version) >= int(first["metadata"]["resourceVersion"])


async def test_a_list_keeps_to_its_namespace_or_spans_all(api):
    widget = await api.create(WIDGET, meta={"labels": {"home": api.namespace}})
    for namespace, expected in (("", [widget]), ("default", [])):
        pages = api.cluster.list(WIDGET, namespace, f"home={api.namespace}")
        assert [item async for page in pages for item in page.items] == expected


async def test_selectors(api):
    for name, labels in {"a": {"k": "1"}, "b": {"k": "2", "x.io/y": ""}, "c": {}}.items():
        await api.create(WIDGET, name, {"labels": labels})
    expected = {
        "k": "ab",
        "!k": "c",
        "k=1": "a",
        "k==2": "b",
        "k!=1": "bc",
        "k in (1, 2)": "ab",
        "k notin (2)": "ac",
        "k,x.io/y=": "b",
        "k=1,k=2": "",
    }
    assert {text: "".join(await api.names(WIDGET, text)) for text in expected} == expected
    with api.refused(400):
        await api.names(WIDGET, "k in (")


@pytest.mark.parametrize("name", ["", "..", "a/status", "a?x=1", "a#b", "a b", "é"])
async def test_an_odd_name_finds_nothing(api, name):
    await api.create(WIDGET, "a")
    with api.refused(404):
        await api.cluster.get(WIDGET, api.namespace, name)


@pytest.mark.parametrize("resource", [CONFIG_MAP, WIDGET], ids=lambda r: r.kind)
async def test_a_watch_tells_each_change_after_its_version(api, resource):
    await api.create(resource, "before")
    start = await api.version(resource)
    live = asyncio.create_task(api.events(resource, start, 3))
    made = await api.create(resource)
    await api.update(made)
    changed = await api.patch(made, label("1"))
    await api.delete(made)
    events = await live
    assert events == await api.events(resource, start, 3)
    assert events[:2] == [("ADDED", made), ("MODIFIED", changed)]
    assert summary(events[2:]) == [("DELETED", "a")]
    versions = [int(obj["metadata"]["resourceVersion"]) for _, obj in events]
    assert versions == sorted(set(versions))
    assert await api.events(resource, str(versions[1]), 1) == events[2:]


async def test_a_watch_with_no_version_begins_with_what_exists(api):
    made = await api.create(WIDGET)
    widget = await api.patch(made, label("1"))
    # The real server may begin from a cache that lags, so let that catch up.
    await api.events(WIDGET, made["metadata"]["resourceVersion"], 1)
    assert await api.events(WIDGET, "", 1) == [("ADDED", widget)]


@KINDS
async def test_objects_enter_and_leave_a_selector(api, resource):
    start = await api.version(resource)
    obj = await api.create(resource)
    inside = await api.patch(obj, label("in"))
    outside = await api.patch(obj, label("out"))
    await api.delete(obj)
    await api.create(resource, "last", label("in")["metadata"])
    events = await api.events(resource, start, 3, "k=in")
    assert summary(events) == [("ADDED", "a"), ("DELETED", "a"), ("ADDED", "last")]
    # It leaves as it last matched, at the version of the change.
    left = events[1].object["metadata"]
    assert left["labels"] == inside["metadata"]["labels"]
    assert left["resourceVersion"] == outside["metadata"]["resourceVersion"]


async def test_the_write_that_drops_the_last_finalizer_is_seen_only_as_a_deletion(api):
    pod = await api.create(POD, meta={"finalizers": ["test.example/hold"]})
    held = await api.delete(pod)
    await api.patch(pod, {"metadata": {"finalizers": None, "labels": {"k": "1"}}})
    ((kind, last),) = await api.events(POD, held["metadata"]["resourceVersion"], 1)
    assert (kind, last["metadata"].get("labels")) == ("DELETED", None)


async def test_an_event_may_be_as_large_as_an_object(api):
    start = await api.version(WIDGET)
    widgets = [await api.create(WIDGET, name, spec={"text": "é\n" * 350_000}) for name in "ab"]
    assert [obj for _, obj in await api.events(WIDGET, start, 2)] == widgets


async def test_a_watch_from_too_far_back_has_expired(api):
    widget = await api.create(WIDGET)
    for count in range(70):
        await api.patch(widget, label(str(count)))
    with api.refused(410, "Expired"):
        await api.events(WIDGET, "1", 1)
