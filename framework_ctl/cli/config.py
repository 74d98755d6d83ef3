"""Reads the controller's configuration: a file of our own settings, Argo's ConfigMap, or both."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from framework_ctl.api.argo_config import translate
from framework_ctl.api.config import Config
from framework_ctl.api.documents import Unreadable, read_documents
from framework_ctl.api.errors import ApiError, InvalidObject, Problem
from framework_ctl.api.parsing import parse
from framework_ctl.api.resources import CONFIG_MAP, JSON
from framework_ctl.cli.errors import BadFiles, BadInput, Finding
from framework_ctl.cli.manifests import Manifest
from framework_ctl.cluster.protocol import Cluster


def keeps_snapshots(file: str | None) -> bool:
    """Pod specs can hold secrets, so snapshots are off unless the file is FrameworkController's own."""
    return Path(file or "").name == "frameworkcontroller.yaml"


def load_config(file: str | None) -> Config:
    """The defaults, if there is no file or it is empty."""
    try:
        documents = read_documents(Path(file).read_bytes()) if file else []
    except OSError as error:
        raise BadInput(f"can't read {file}: {error.strerror}") from None
    except Unreadable as error:
        raise BadFiles([Finding(str(file), error.line, error.problem)]) from None
    if len(documents) > 1:
        raise BadInput(f"{file} holds {len(documents)} documents; a configuration is one")
    return _read(Manifest(documents[0].value, str(file), documents[0].lines), {}) if documents else Config()


async def fetch_config(cluster: Cluster, namespace: str, name: str, overrides: Config) -> Config:
    """The settings of a ConfigMap, under those that `overrides` was given."""
    try:
        found = await cluster.get(CONFIG_MAP, namespace, name)
    except ApiError as error:
        raise BadInput(f"can't read the ConfigMap {namespace}/{name}: {error}") from None
    manifest = Manifest(found, f"ConfigMap {namespace}/{name}", (0, None))
    return _read(manifest, overrides.model_dump(exclude_unset=True))


def _read(manifest: Manifest, overrides: JSON) -> Config:
    """Names on stderr each of Argo's keys that has no effect."""
    if not (isinstance(manifest.raw, dict) and manifest.kind == CONFIG_MAP.kind):
        with _blaming(manifest):
            return parse(Config, manifest.raw)
    # A ConfigMap's keys stand under `data`, each with a text that has no lines of its own.
    lines = (manifest.lines[1] or {}).get("data", manifest.lines)
    with _blaming(data := Manifest(manifest.raw, manifest.file, lines)):
        settings, passed_over = translate(manifest.raw)
        config = parse(Config, _over(settings, overrides))
    for path, why in passed_over:
        print(data.finding(Problem(path, f"has no effect: {why}"), warning=True), file=sys.stderr)
    return config


@contextmanager
def _blaming(manifest: Manifest) -> Iterator[None]:
    try:
        yield
    except InvalidObject as error:
        raise BadFiles([manifest.finding(problem) for problem in error.problems]) from None


def _over(base: JSON, overrides: JSON) -> JSON:
    return base | {
        key: _over(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in overrides.items()
    }
