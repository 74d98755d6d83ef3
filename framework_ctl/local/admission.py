"""The API server's defaults and checks for an object that is about to be stored."""

import base64
import re
from collections.abc import Iterator

from framework_ctl.api.resources import CONFIG_MAP, EVENT, JSON, POD, SECRET, Resource
from framework_ctl.local.errors import bad_request, invalid

MAX_DATA_BYTES = 1024 * 1024
MAX_ANNOTATION_BYTES = 256 * 1024

_DNS_LABEL = re.compile(r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?")
_SUBDOMAIN = re.compile(r"(?=.{1,253}$)[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*")
_WORD = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_DATA_KEY = re.compile(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}")
_ENV_NAME = re.compile(r"[ -<>-~]+")
_POD_DEFAULTS = {"restartPolicy": "Always", "terminationGracePeriodSeconds": 30}
_MUTABLE_IN_POD = ("activeDeadlineSeconds", "tolerations", "schedulingGates")


def admit(resource: Resource, obj: JSON, old: JSON | None) -> None:
    """Fills in defaults at the top level of `obj`, and raises for what the API server would refuse."""
    try:
        problems = list(_check_metadata(resource, obj["metadata"], old["metadata"] if old else {}))
        if resource == POD and (old is None or obj.get("spec") is not old["spec"]):
            obj["spec"] = _with_defaults(obj.get("spec") or {})
            problems += _check_pod_update(obj["spec"], old["spec"]) if old else _check_pod(obj["spec"])
        elif resource in (CONFIG_MAP, SECRET):
            if resource == SECRET:
                _fold_string_data(obj)
            problems += _check_data(resource, obj, old)
    except (TypeError, AttributeError, ValueError) as error:
        raise bad_request(f"the object cannot be handled as a {resource.kind}: {error}") from None
    if problems:
        raise invalid(resource, obj["metadata"].get("name", ""), ", ".join(problems))


def _with_defaults(spec: JSON) -> JSON:
    return _POD_DEFAULTS | {key: value for key, value in spec.items() if value is not None}


def pod_refusals(spec: JSON) -> Iterator[str]:
    """`field: cause` for each fault in a new pod's spec, whose values must have the right types."""
    return _check_pod(_with_defaults(spec))


def _bad(field: str, value: object, why: str) -> str:
    return f'{field}: Invalid value: "{value}": {why}'


def _qualified(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    return bool(_WORD.fullmatch(name) and (not slash or _SUBDOMAIN.fullmatch(prefix)))


def _check_metadata(resource: Resource, meta: JSON, old: JSON) -> Iterator[str]:
    word = "must be at most 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit"
    if not old:
        if not meta.get("name"):
            yield "metadata.name: Required value: name or generateName is required"
        elif resource != EVENT and not _SUBDOMAIN.fullmatch(meta["name"]):
            yield _bad("metadata.name", meta["name"], "must be a lowercase RFC 1123 subdomain")
        if resource.namespaced and not _DNS_LABEL.fullmatch(meta.get("namespace", "")):
            yield _bad("metadata.namespace", meta.get("namespace", ""), "must be a lowercase RFC 1123 label")
    if (labels := meta.get("labels", {})) != old.get("labels"):
        for key, value in labels.items():
            if not _qualified(key):
                yield _bad("metadata.labels", key, f"a key {word}")
            if value != "" and not _WORD.fullmatch(value):
                yield _bad("metadata.labels", value, f"a value {word}")
    if (annotations := meta.get("annotations", {})) != old.get("annotations"):
        for key in annotations:
            if not _qualified(key.lower()):
                yield _bad("metadata.annotations", key, f"a key {word}")
        if sum(len(key) + len(value.encode()) for key, value in annotations.items()) > MAX_ANNOTATION_BYTES:
            yield f"metadata.annotations: Too long: may not be more than {MAX_ANNOTATION_BYTES} bytes"
    owners = meta.get("ownerReferences", ())
    for owner in owners:
        for field in ("apiVersion", "kind", "name", "uid"):
            if not owner.get(field):
                yield f"metadata.ownerReferences.{field}: Required value"
    if sum(bool(owner.get("controller")) for owner in owners) > 1:
        yield "metadata.ownerReferences: Invalid value: Only one reference can have Controller set to true"
    if "deletionTimestamp" in old and set(meta.get("finalizers", ())) - set(old.get("finalizers", ())):
        yield "metadata.finalizers: Forbidden: no new finalizers can be added if the object is being deleted"


def _check_name(field: str, name: str | None, seen: set[str]) -> Iterator[str]:
    if not name:
        yield f"{field}.name: Required value"
        return
    if not _DNS_LABEL.fullmatch(name):
        yield _bad(f"{field}.name", name, "must be a lowercase RFC 1123 label of at most 63 characters")
    elif name in seen:
        yield f'{field}.name: Duplicate value: "{name}"'
    seen.add(name)


def _check_deadline(spec: JSON) -> Iterator[str]:
    if not 1 <= (deadline := spec.get("activeDeadlineSeconds", 1)) < 2**31:
        yield _bad("spec.activeDeadlineSeconds", deadline, "must be between 1 and 2147483647, inclusive")


def _check_pod(spec: JSON) -> Iterator[str]:
    if not spec.get("containers"):
        yield "spec.containers: Required value"
    if spec["restartPolicy"] not in ("Always", "OnFailure", "Never"):
        supported = 'supported values: "Always", "OnFailure", "Never"'
        yield f'spec.restartPolicy: Unsupported value: "{spec["restartPolicy"]}": {supported}'
    if not isinstance(spec["terminationGracePeriodSeconds"], int):
        raise TypeError("spec.terminationGracePeriodSeconds must be an integer")
    yield from _check_deadline(spec)
    volumes: set[str] = set()
    for index, volume in enumerate(spec.get("volumes") or ()):
        yield from _check_name(f"spec.volumes[{index}]", volume.get("name"), volumes)
    names: set[str] = set()
    for group in ("containers", "initContainers"):
        for index, container in enumerate(spec.get(group) or ()):
            yield from _check_name(f"spec.{group}[{index}]", container.get("name"), names)
            yield from _check_container(f"spec.{group}[{index}]", container, volumes)


def _check_container(field: str, container: JSON, volumes: set[str]) -> Iterator[str]:
    if not container.get("image"):
        yield f"{field}.image: Required value"
    for part in ("command", "args"):
        words = container.get(part) or []
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise TypeError(f"{field}.{part} must be a list of strings")
    for part in ("limits", "requests"):
        if not isinstance((container.get("resources") or {}).get(part) or {}, dict):
            raise TypeError(f"{field}.resources.{part} must be a mapping")
    for index, variable in enumerate(container.get("env") or ()):
        if not _ENV_NAME.fullmatch(name := variable.get("name", "")):
            yield _bad(f"{field}.env[{index}].name", name, "must be printable ASCII other than '='")
        if not isinstance(variable.get("value"), str | None):
            raise TypeError(f"{field}.env[{index}].value must be a string")
    paths: set[str] = set()
    for index, mount in enumerate(container.get("volumeMounts") or ()):
        at = f"{field}.volumeMounts[{index}]"
        if mount.get("name") not in volumes:
            yield f'{at}.name: Not found: "{mount.get("name", "")}"'
        if not (path := mount.get("mountPath")):
            yield f"{at}.mountPath: Required value"
        elif path in paths:
            yield _bad(f"{at}.mountPath", path, "must be unique")
        paths.add(path)
        if escapes(sub_path := mount.get("subPath") or ""):
            yield _bad(f"{at}.subPath", sub_path, "must be a relative path that does not contain '..'")


def escapes(path: str) -> bool:
    """Whether a path that should lie inside a volume may lead out of it."""
    return path.startswith("/") or ".." in path.split("/")


def _check_pod_update(spec: JSON, old: JSON) -> Iterator[str]:
    def fixed(of: JSON) -> JSON:
        rest = {key: value for key, value in of.items() if key not in _MUTABLE_IN_POD}
        for group in ("containers", "initContainers"):
            rest[group] = [container | {"image": ""} for container in of.get(group, ())]
        return rest

    yield from _check_deadline(spec)
    if spec.get("activeDeadlineSeconds", 2**31) > old.get("activeDeadlineSeconds", 2**31):
        yield "spec.activeDeadlineSeconds: Invalid value: must be less than or equal to previous value"
    if fixed(spec) != fixed(old):
        yield f"spec: Forbidden: pod updates may change only image, {', '.join(_MUTABLE_IN_POD)}"


def _fold_string_data(secret: JSON) -> None:
    secret.setdefault("type", "Opaque")
    if plain := secret.pop("stringData", None):
        encoded = {key: base64.b64encode(value.encode()).decode() for key, value in plain.items()}
        secret["data"] = (secret.get("data") or {}) | encoded


def data_of(resource: Resource, obj: JSON) -> dict[str, bytes]:
    """The decoded content of a ConfigMap or a Secret."""
    text, binary = ({}, obj.get("data")) if resource == SECRET else (obj.get("data"), obj.get("binaryData"))
    decoded = {key: base64.b64decode("".join(v.split()), validate=True) for key, v in (binary or {}).items()}
    return {key: value.encode() for key, value in (text or {}).items()} | decoded


def _check_data(resource: Resource, obj: JSON, old: JSON | None) -> Iterator[str]:
    data = data_of(resource, obj)
    for key in data:
        if not _DATA_KEY.fullmatch(key):
            yield _bad(f"data[{key}]", key, "a key must consist of letters, digits, '-', '_' or '.'")
    if sum(map(len, data.values())) > MAX_DATA_BYTES:
        yield f"data: Too long: may not be more than {MAX_DATA_BYTES} bytes"
    if old and old.get("immutable") and (data != data_of(resource, old) or not obj.get("immutable")):
        yield "data: Forbidden: field is immutable when `immutable` is set"
