"""Prints jobs in the formats of `-o`."""

import re
import sys
from collections.abc import Sequence

import orjson
lazy import yaml

from framework_ctl.cli.jobs.view import JobView

# What JSON leaves as it is, and a terminal may obey.
_CONTROLS = re.compile("[\x7f-\x9f]")
FOR_PROGRAMS = ("json", "yaml", "name")


def print_objects(jobs: Sequence[JobView], form: str, *, as_list: bool = False) -> None:
    """Several jobs are printed as a List."""
    if form == "name":
        sys.stdout.writelines(f"{job.title}\n" for job in jobs)
        return
    items = [job.raw for job in jobs]
    value = {"apiVersion": "v1", "kind": "List", "items": items} if as_list or len(items) != 1 else items[0]
    text = orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()
    if form == "json":
        print(_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text))
        return
    # Through JSON, so that parts which are shared don't become YAML aliases.
    yaml.dump(orjson.loads(text), sys.stdout, yaml.CSafeDumper, sort_keys=False)
