"""Resource templates: does what kubectl would, waits for the conditions, and reads the outputs."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from framework_ctl.api.documents import Unreadable, read_documents
from framework_ctl.api.executor_resource import Flags, parse_condition, parse_flags
from framework_ctl.api.resources import JSON
from framework_ctl.executor.actions.kube import JSON_PATCH, Kind, Refused, kind_named, kind_of, request
from framework_ctl.executor.actions.queries import query
from framework_ctl.executor.actions.task import Task, Unmet
from framework_ctl.executor.orders import Failure

_PATCHES = {"strategic": "strategic-merge-patch+json", "merge": "merge-patch+json", "json": JSON_PATCH}
# Under this name the API server hands over the fields that `kubectl apply` set earlier.
_MANAGER = "kubectl"
_LONGEST_PAUSE = 2.0


class _Target(NamedTuple):
    kind: Kind
    namespace: str
    name: str
    # The manifest or the patch.
    body: Any = None

    @property
    def path(self) -> str:
        if not self.name:
            raise Unmet(f"the {self.kind.kind} needs a metadata.name")
        return self.kind.path(self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.kind.kind} {self.name}"


def act(task: Task) -> None:
    template = task.action["resource"]
    try:
        flags = parse_flags(template["action"], template.get("flags", ()))
        success, failure = (
            parse_condition(template.get(each, "")) for each in ("successCondition", "failureCondition")
        )
    except ValueError as error:
        raise Failure(str(error)) from None
    done: list[tuple[_Target, JSON]] = []
    for target in _targets(task, flags):
        if (obj := _send(template, target, flags)) is not None:
            done.append((target._replace(name=target.name or obj["metadata"]["name"]), obj))
            task.say(f"{template['action']} {done[-1][0]}")
    if template["action"] == "delete":
        for target, obj in done if flags.wait else ():
            _wait_until_gone(target, obj)
        return

    for pause in _pauses():
        for target, obj in done:
            if met := next((term for term in failure if term.holds(obj)), None):
                raise Unmet(f"{target}: failure condition '{met.text}' evaluated true")
        if all(term.holds(obj) for _, obj in done for term in success):
            break
        time.sleep(pause)
        done = [(target, _read_again(target)) for target, _ in done]
    objects = [obj for _, obj in done]
    for obj in objects:
        obj["metadata"].pop("managedFields", None)
    listed = {"apiVersion": "v1", "kind": "List", "items": objects}
    whole = objects[0] if len(objects) == 1 and not flags.lists else listed
    task.fill_parameters(lambda source: query(whole, source) if objects else source.get("default", ""))


def _pauses() -> Iterator[float]:
    pause = 0.05
    while True:
        yield pause
        pause = min(pause * 1.3, _LONGEST_PAUSE)


def _documents(task: Task) -> list[Any]:
    template = task.action["resource"]
    text = template.get("manifest", "").encode()
    if source := template.get("manifestFrom"):
        name = source.get("artifact", {}).get("name")
        if name not in task.inputs or not task.inputs[name].is_file():
            raise Failure(f"manifestFrom: the input artifact {name!r} is missing, or is not one file")
        text = task.inputs[name].read_bytes()
    try:
        return [document.value for document in read_documents(text)]
    except Unreadable as error:
        raise Unmet(f"the manifest, line {error.line}: {error}") from None


def _targets(task: Task, flags: Flags) -> Iterator[_Target]:
    template, documents = task.action["resource"], _documents(task)
    own = task.orders["result"]["namespace"]
    namespace = flags.namespace or own
    if flags.kind:
        if len(documents) != (template["action"] == "patch"):
            raise Unmet("flags that name objects go with one patch, and with no other manifest")
        kind, names = kind_named(flags.kind), flags.names
        if flags.lists:
            found = request("GET", kind.path(namespace), labelSelector=flags.selector)["items"]
            names = [each["metadata"]["name"] for each in found]
        yield from (_Target(kind, namespace, name, *documents) for name in names)
        return
    manifests = [each for document in documents for each in _items(document)]
    if not manifests:
        raise Unmet("there is no manifest, and the flags name no object")
    for manifest in manifests:
        kind, metadata = kind_of(manifest), manifest["metadata"]
        where = metadata.get("namespace") or namespace
        if flags.namespace and where != flags.namespace:
            raise Unmet(f"the manifest's namespace is {where!r}, but the flags say {flags.namespace!r}")
        if template.get("setOwnerReference") and template["action"] not in ("get", "delete"):
            if not kind.namespaced or where != own:
                raise Unmet("setOwnerReference works only for an object in the workflow's own namespace")
            metadata["ownerReferences"] = [*(metadata.get("ownerReferences") or ()), task.action["owner"]]
        yield _Target(kind, where, str(metadata.get("name") or ""), manifest)


def _items(document: Any) -> list[JSON]:
    is_list = isinstance(document, dict) and document.get("kind") == "List"
    items = (document.get("items") or []) if is_list else [document]
    if not all(isinstance(each, dict) and isinstance(each.get("metadata"), dict) for each in items):
        raise Unmet("the manifest must be an object with metadata, unless the flags name what to patch")
    return items


def _send(template: JSON, target: _Target, flags: Flags) -> JSON | None:
    """The API server's reply; None if the object is missing and may be."""
    action, body = template["action"], target.body
    options = {"fieldManager": _MANAGER, "fieldValidation": flags.validation}
    try:
        if action == "get":
            return request("GET", target.path)
        if action == "delete":
            return request("DELETE", target.path, {"propagationPolicy": flags.propagation})
        if action == "create":
            return request("POST", target.kind.path(target.namespace), body, **options)
        if action == "apply":
            return request("PATCH", target.path, body, "apply-patch+yaml", force="true", **options)
        if action == "patch":
            media = _PATCHES[template.get("mergeStrategy") or "strategic"]
            return request("PATCH", target.path, body, media, fieldManager=_MANAGER)
        return _replace(target, options)
    except Refused as error:
        if error.status == 404 and (action == "delete" or flags.ignore_not_found):
            return None
        advice = "; a custom resource needs the mergeStrategy merge or json" * (error.status == 415)
        raise Unmet(f"can't {action} {str(target).strip()}: {error}{advice}") from None


def _replace(target: _Target, options: dict[str, str]) -> JSON:
    """With no resourceVersion in the manifest, it replaces whatever is there."""
    metadata = target.body["metadata"]
    given = metadata.get("resourceVersion")
    for _ in range(0 if given else 5):
        metadata["resourceVersion"] = request("GET", target.path)["metadata"]["resourceVersion"]
        try:
            return request("PUT", target.path, target.body, **options)
        except Refused as error:
            if error.status != 409:
                raise
    return request("PUT", target.path, target.body, **options)


def _read_again(target: _Target) -> JSON:
    try:
        return request("GET", target.path)
    except Refused as error:
        cause = "it was deleted before a condition was met" if error.status == 404 else error
        raise Unmet(f"can't follow {target}: {cause}") from None


def _wait_until_gone(target: _Target, reply: JSON) -> None:
    # The reply is the object, or a Status that describes it.
    uid = reply["metadata"].get("uid") or reply.get("details", {}).get("uid")
    for pause in _pauses():
        try:
            if request("GET", target.path)["metadata"]["uid"] != uid:
                return
        except Refused as error:
            # An account that may only delete can't wait.
            if error.status in (403, 404):
                return
            raise
        time.sleep(pause)
