"""The resource definitions as YAML. `python -m framework_ctl.cli.crds FOLDER` writes a file for each."""

import json
import sys
from pathlib import Path

import yaml

from framework_ctl.api.crds import definitions


def files() -> dict[str, str]:
    """The text of each file, by its name."""
    # Through JSON, so that parts which definitions share don't become YAML aliases.
    return {
        f"{each['metadata']['name']}.yaml": yaml.safe_dump(each, sort_keys=False, width=110)
        for each in json.loads(json.dumps(definitions()))
    }


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files().items():
        (folder / name).write_text(text)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
