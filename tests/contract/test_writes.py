import copy

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP, LEASE, POD
from testbed.objects import GADGET, WIDGET, manifest

KINDS = pytest.mark.parametrize("resource", [POD, CONFIG_MAP, LEASE, WIDGET], ids=lambda r: r.kind)
OTHER_UID = "00000000-0000-4000-8000-000000000000"
LABEL = {"labels": {"a": "b"}}


def version(obj):
    return int(obj["metadata"]["resourceVersion"])


@KINDS
async def test_an_object_is_given_an_identity_and_rising_versions(api, resource):
    sent = manifest(resource, api.namespace, "a")
    untouched = copy.deepcopy(sent)
    made = await api.cluster.create(resource, sent)
    assert sent == untouched
    assert (made["apiVersion"], made["kind"]) == (resource.api_version, resource.kind)
    assert {"uid", "creationTimestamp"} <= made["metadata"].keys()
    assert await api.find(made) == made
    assert version(await api.update(made, LABEL)) > version(made)
    with api.refused(409, "AlreadyExists"):
        await api.create(resource)


@KINDS
async def test_a_stale_version_conflicts(api, resource):
    stale = await api.create(resource)
    current = await api.update(stale, LABEL)
    with api.refused(409, "Conflict"):
        await api.update(stale, {"labels": {"a": "c"}})
    with api.refused(409, "Conflict"):
        await api.patch(stale, {"metadata": {"resourceVersion": str(version(stale)), "labels": {"a": "c"}}})
    with api.refused(409, "Conflict"):
        await api.delete(stale, resource_version=str(version(stale)))
    assert await api.find(stale) == current
    assert await api.delete(current, resource_version=str(version(current))) is None


@KINDS
async def test_another_uid_is_never_touched(api, resource):
    obj = await api.create(resource)
    with api.refused(409, "Conflict"):
        await api.update(obj, {"uid": OTHER_UID, **LABEL})
    with api.refused(409, "Conflict"):
        await api.delete(obj, uid=OTHER_UID)
    with api.refused(422, "Invalid"):
        await api.patch(obj, {"metadata": {"uid": OTHER_UID, **LABEL}})
    with api.refused(422):
        await api.patch(obj, [{"op": "test", "path": "/metadata/uid", "value": OTHER_UID}])
    assert await api.find(obj) == obj


async def test_a_pods_status_patch_checks_the_uid(api):
    pod = await api.create(POD)
    with api.refused(422, "Invalid"):
        await api.patch(pod, {"metadata": {"uid": OTHER_UID}, "status": {"phase": "Running"}}, "status")


@KINDS
async def test_a_missing_object(api, resource):
    obj = await api.create(resource)
    await api.delete(obj)
    assert await api.find(obj) is None
    with api.refused(404, "NotFound"):
        await api.patch(obj, {"metadata": LABEL})
    with api.refused(404, "NotFound"):
        await api.delete(obj)
    assert (await api.create(resource))["metadata"]["uid"] != obj["metadata"]["uid"]


@KINDS
async def test_an_update_does_not_bring_back_a_deleted_object(api, resource):
    obj = await api.create(resource)
    await api.delete(obj)
    with pytest.raises(ApiError) as caught:
        await api.update(obj, LABEL)
    # The real server says 404 for custom kinds and 409 for its own, so callers must take either.
    assert caught.value.status in (404, 409)
    assert await api.find(obj) is None


@KINDS
async def test_a_write_that_changes_nothing_keeps_the_version(api, resource):
    obj = await api.create(resource, meta=LABEL)
    assert await api.update(obj) == obj
    assert await api.patch(obj, {"metadata": LABEL}) == obj


@KINDS
async def test_a_brief_update_answers_with_the_new_metadata(api, resource):
    obj = await api.create(resource)
    reply = await api.cluster.update(resource, obj | {"metadata": obj["metadata"] | LABEL}, brief=True)
    assert reply == await api.find(obj) != obj


async def test_a_patch_can_erase_the_managed_fields(api):
    pod = await api.create(POD)
    await api.patch(pod, [{"op": "add", "path": "/metadata/managedFields", "value": [{}]}])
    assert "managedFields" not in (await api.find(pod))["metadata"]


async def test_a_version_is_needed_to_update_a_custom_object_and_forbidden_to_create_one(api):
    widget = await api.create(WIDGET)
    with api.refused(422, "Invalid"):
        await api.update(widget, {"resourceVersion": ""}, spec={"n": 1})
    with pytest.raises(ApiError, match="resourceVersion should not be set"):
        await api.create(WIDGET, "b", {"resourceVersion": "1"})


async def test_a_status_subresource_is_written_apart(api):
    widget = await api.create(WIDGET, spec={"n": 1}, status={"n": 1})
    assert "status" not in widget
    widget = await api.update(widget, LABEL, "status", spec={"n": 2}, status={"n": 2})
    assert (widget["spec"], widget["status"], widget["metadata"].get("labels")) == ({"n": 1}, {"n": 2}, None)
    widget = await api.update(widget, spec={"n": 3}, status={"n": 3})
    assert (widget["spec"], widget["status"]) == ({"n": 3}, {"n": 2})
    widget = await api.patch(widget, {"spec": {"n": 4}, "status": {"n": 4}}, "status")
    assert (widget["spec"], widget["status"]) == ({"n": 3}, {"n": 4})


async def test_without_the_subresource_status_is_an_ordinary_field(api):
    gadget = await api.create(GADGET, status={"n": 1})
    assert gadget["status"] == {"n": 1}
    gadget = await api.update(gadget, status={"n": 2})
    assert (gadget["status"], gadget["metadata"]["generation"]) == ({"n": 2}, 2)
    with api.refused(404):
        await api.update(gadget, None, "status", status={"n": 3})


async def test_generation_counts_spec_changes_and_deletion(api):
    steps = [await api.create(WIDGET, meta={"finalizers": ["test.example/hold"]}, spec={"n": 1})]
    steps.append(await api.update(steps[-1], LABEL))
    steps.append(await api.update(steps[-1], None, "status", status={"n": 1}))
    steps.append(await api.update(steps[-1], spec={"n": 2}))
    steps.append(await api.delete(steps[-1]))
    assert [step["metadata"]["generation"] for step in steps] == [1, 1, 1, 2, 3]


@pytest.mark.parametrize("prefix", ["job-", "x" * 70])
async def test_generate_name(api, prefix):
    names = {(await api.create(WIDGET, "", {"generateName": prefix}))["metadata"]["name"] for _ in range(3)}
    assert len(names) == 3
    assert {name[:-5] for name in names} == {prefix[:58]}


@pytest.mark.parametrize(
    ("name", "meta"),
    [
        ("", {}),
        ("Upper", {}),
        ("a_b", {}),
        ("a" * 254, {}),
        ("a", {"labels": {"k": "v" * 64}}),
        ("a", {"labels": {"k": "a b"}}),
        ("a", {"annotations": {"a b": ""}}),
        ("a", {"annotations": {"k": "v" * 300_000}}),
    ],
    ids=range(8),
)
async def test_bad_metadata_is_invalid(api, name, meta):
    with api.refused(422, "Invalid"):
        await api.create(CONFIG_MAP, name, meta)


async def test_merge_patch(api):
    widget = await api.create(WIDGET, spec={"keep": 1, "drop": 2, "list": [1, 2], "map": {"a": 1}})
    patch = {"spec": {"drop": None, "list": [3], "map": {"b": 2}, "new": {"c": 3, "none": None}}}
    patched = await api.patch(widget, patch)
    assert patched["spec"] == {"keep": 1, "list": [3], "map": {"a": 1, "b": 2}, "new": {"c": 3}}
    assert widget["spec"]["map"] == {"a": 1}


async def test_json_patch_is_all_or_nothing(api):
    widget = await api.create(WIDGET, spec={"list": [1, 2], "a/b": 1})
    append = {"op": "add", "path": "/spec/list/-", "value": 3}
    for bad in ({"op": "test", "path": "/spec/list/0", "value": 9}, {"op": "remove", "path": "/spec/none"}):
        with api.refused(422):
            await api.patch(widget, [append, bad])
    patched = await api.patch(widget, [append, {"op": "remove", "path": "/spec/a~1b"}])
    assert patched["spec"] == {"list": [1, 2, 3]}


@pytest.mark.parametrize("size", [1_700_000, 2_500_000, 3_500_000])
async def test_an_object_past_the_size_limit_is_refused_for_good(api, size):
    widget = await api.create(WIDGET, spec={"text": "x" * 1_400_000})
    with api.refused(413, "RequestEntityTooLarge"):
        await api.create(WIDGET, "b", spec={"text": "x" * size})
    with api.refused(413, "RequestEntityTooLarge"):
        await api.update(widget, spec={"text": "x" * size})
    assert await api.find(widget) == widget


async def test_a_config_map_holds_a_mebibyte(api):
    await api.create(CONFIG_MAP, data={"text": "x" * 1_000_000})
    with api.refused(422, "Invalid"):
        await api.create(CONFIG_MAP, "b", data={"text": "x" * 1_100_000})


async def test_a_new_pod_is_pending(api):
    assert (await api.create(POD, status={"phase": "Running"}))["status"]["phase"] == "Pending"


@pytest.mark.parametrize(
    "spec",
    [
        {"containers": []},
        {"containers": [{"name": "Bad_Name", "image": "x"}]},
        {"containers": [{"name": "a", "image": "x"}, {"name": "a", "image": "x"}]},
        {"containers": [{"name": "a", "image": "x", "volumeMounts": [{"name": "v", "mountPath": "/v"}]}]},
        {"restartPolicy": "Sometimes"},
    ],
    ids=range(5),
)
async def test_a_bad_pod_is_invalid(api, spec):
    with api.refused(422, "Invalid"):
        await api.create(POD, spec=spec)


@pytest.mark.parametrize(
    ("path", "value", "allowed"),
    [
        ("/spec/containers/0/image", "other", True),
        ("/spec/activeDeadlineSeconds", 50, True),
        ("/spec/activeDeadlineSeconds", 200, False),
        ("/spec/containers/0/command", ["true"], False),
        ("/spec/containers/-", {"name": "more", "image": "x"}, False),
        ("/spec/restartPolicy", "Always", False),
        ("/spec/nodeName", "node", False),
    ],
)
async def test_what_may_change_in_a_pod(api, path, value, allowed):
    pod = await api.create(POD, spec={"activeDeadlineSeconds": 100})
    patch = [{"op": "add", "path": path, "value": value}]
    if allowed:
        assert (await api.patch(pod, patch))["spec"] != pod["spec"]
    else:
        with api.refused(422, "Invalid"):
            await api.patch(pod, patch)
