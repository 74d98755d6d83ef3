"""Where artifacts are kept, and how one is handed from step to step."""

from posixpath import join

from framework_ctl.api.artifacts import Artifact, ArtifactRepository, ArtifactRepositoryRef
from framework_ctl.api.documents import Unreadable, read_documents
from framework_ctl.api.errors import InvalidObject
from framework_ctl.api.parsing import dump, parse
from framework_ctl.api.resources import CONFIG_MAP, JSON
from framework_ctl.expressions.errors import ExpressionError
from framework_ctl.expressions.scope import Scope
from framework_ctl.expressions.tags import render, render_tree, sole_name
from framework_ctl.workflows import names
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.lookups import Lookups
lazy from framework_ctl.expressions.expr import evaluate

# The object stores, with the fields that name an object and its bucket, and a repository's pattern for keys.
_STORES = {
    "s3": ("key", "bucket", "keyFormat"),
    "gcs": ("key", "bucket", "keyFormat"),
    "azure": ("blob", "container", "blobNameFormat"),
}
LOCATIONS = (*_STORES, "http", "git", "raw", "artifactory")
_DEFAULT_KEY = "{{workflow.name}}/{{pod.name}}"
_DEFAULT_CONFIG_MAP = "artifact-repositories"
_NO_REPOSITORY = "no artifact repository is configured: set artifactRepository, or give the artifact a bucket"


def find_repository(reference: ArtifactRepositoryRef | None, lookups: Lookups) -> JSON | None:
    """The `status.artifactRepositoryRef` that the namespace gives; None leaves it to the configuration."""
    name = (reference and reference.config_map) or _DEFAULT_CONFIG_MAP
    found = lookups.own(CONFIG_MAP, name) or {"metadata": {}}
    key = (reference and reference.key) or found["metadata"].get("annotations", {}).get(
        names.DEFAULT_REPOSITORY
    )
    if not key and reference is None:
        return None
    if key not in found.get("data", {}):
        raise StepError(f"ConfigMap {name} has no artifact repository {key or 'marked as the default'}")
    try:
        documents = read_documents(found["data"][key].encode())
        repository = parse(ArtifactRepository, documents[0].value if documents else {})
    except (Unreadable, InvalidObject) as error:
        raise StepError(f"the artifact repository {key} in ConfigMap {name} is invalid: {error}") from error
    return {
        "configMap": name,
        "key": key,
        "namespace": found["metadata"]["namespace"],
        "artifactRepository": dump(repository),
    }


def location_of(artifact: JSON) -> JSON:
    return {kind: artifact[kind] for kind in LOCATIONS if kind in artifact}


def is_stored_object(artifact: JSON) -> bool:
    return any(kind in artifact for kind in _STORES)


def archive_location(repository: JSON, written: JSON, scope: Scope) -> JSON:
    """The folder for a pod's outputs: the template's `archiveLocation`, or else one in the repository."""
    if own := location_of(render_tree(written, scope)):
        return completed(own, repository)
    if (place := _bucket(repository)) is None:
        return {}
    kind, fields = place
    key, _, pattern = _STORES[kind]
    store = repository[kind]
    return {
        kind: fields
        | {key: render(store.get(pattern) or join(store.get("keyPrefix", ""), _DEFAULT_KEY), scope)}
    }


def completed(artifact: JSON, repository: JSON) -> JSON:
    """An artifact that gives only a key is in the repository's bucket."""
    for kind, (key, bucket, _) in _STORES.items():
        if kind not in artifact:
            continue
        place = _bucket(repository)
        # As in Argo, an S3 bucket's name alone doesn't say where it is.
        is_vague = kind == "s3" and not (artifact[kind].get("endpoint") or artifact[kind].get("region"))
        if not artifact[kind].get(bucket) or (is_vague and place):
            if place is None:
                raise StepError(_NO_REPOSITORY)
            store, fields = place
            rest = {field: value for field, value in artifact.items() if field != kind}
            return rest | {store: fields | {_STORES[store][0]: artifact[kind].get(key, "")}}
    return artifact


def _bucket(repository: JSON) -> tuple[str, JSON] | None:
    for kind, (_, _, pattern) in _STORES.items():
        if kind in repository:
            return kind, {
                field: value
                for field, value in repository[kind].items()
                if field not in (pattern, "keyPrefix")
            }
    return None


def inside(location: JSON, path: str) -> JSON:
    """The same artifact or location, at a path below its own."""
    for kind, (key, _, _) in _STORES.items():
        if kind in location:
            return location | {
                kind: location[kind] | {key: join(location[kind].get(key, ""), path.lstrip("/"))}
            }
    if "http" in location:
        return location | {
            "http": location["http"] | {"url": join(location["http"]["url"], path.lstrip("/"))}
        }
    raise StepError(_NO_REPOSITORY if not location_of(location) else "subPath needs an object store or HTTP")


def placed(output: JSON, folder: JSON, repository: JSON) -> JSON:
    """An output artifact with its whole location."""
    if location_of(output):
        return completed(output, repository)
    archive = output.get("archive", {})
    suffix = "" if "none" in archive else ".zip" if "zip" in archive else ".tgz"
    return output | inside(folder, output["name"] + suffix)


def resolve_artifact(artifact: Artifact, scope: Scope) -> JSON | None:
    """The artifact that an argument or a template's output stands for; None if it is optional and absent."""
    own = render_tree(
        {key: value for key, value in dump(artifact).items() if key not in ("from", "fromExpression")}, scope
    )
    if not artifact.from_ and not artifact.from_expression:
        return own
    try:
        if artifact.from_expression:
            source = evaluate(artifact.from_expression, scope)
        else:
            source = scope.get(sole_name(artifact.from_.strip()) or "")
    except ExpressionError:
        if not artifact.optional:
            raise
        source = None
    if not isinstance(source, dict) or not location_of(source):
        if artifact.optional:
            return None
        raise StepError(f"unable to resolve the artifact {artifact.from_ or artifact.from_expression}")
    taken = {key: source[key] for key in ("archive",) if key in source} | location_of(source) | own
    return inside(taken, sub_path) if (sub_path := taken.pop("subPath", "")) else taken
