"""The init container: copies the runtime for `main`, finds the image's command, and loads input artifacts."""

import json
import shutil

from framework_ctl.api import executor_layout as layout
from framework_ctl.api.resources import JSON
from framework_ctl.executor.step import IMAGE_CONFIG
lazy from framework_ctl.executor.artifacts import load_inputs
lazy from framework_ctl.executor.registry import image_command


def prepare(orders: JSON) -> None:
    if orders["install"]:
        # `main` never talks to an artifact store, so it needs none of those libraries.
        unneeded = shutil.ignore_patterns("site-packages")
        shutil.rmtree(layout.RUNTIME, ignore_errors=True)
        shutil.copytree(layout.IMAGE_RUNTIME, layout.RUNTIME, ignore=unneeded)
    if "lookUp" in orders:
        with open(IMAGE_CONFIG, "w") as file:
            json.dump({name: image_command(name, layout.PULL_SECRETS) for name in orders["lookUp"]}, file)
    if orders["inputs"]:
        load_inputs(orders)
