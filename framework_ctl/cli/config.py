"""Reads the controller's configuration file."""

from pathlib import Path

from framework_ctl.api.config import Config
from framework_ctl.api.documents import Unreadable, read_documents
from framework_ctl.api.errors import InvalidObject
from framework_ctl.api.parsing import parse
from framework_ctl.cli.errors import BadFiles, BadInput, Finding
from framework_ctl.cli.manifests import Manifest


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
    if not documents:
        return Config()
    manifest = Manifest(documents[0].value, str(file), documents[0].lines)
    try:
        return parse(Config, manifest.raw)
    except InvalidObject as error:
        raise BadFiles([manifest.finding(problem) for problem in error.problems]) from None
