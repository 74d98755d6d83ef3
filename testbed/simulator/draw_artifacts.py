"""Artifacts that go from step to step beside the parameters, and their collection."""

import json
from random import Random

from framework_ctl.api.resources import JSON
from testbed.kubelet import ANNOTATION
from testbed.simulator.draw_pods import draw_outcomes, sometimes
from testbed.simulator.references import calls_in

# No pod runs anything, so it is never reached.
REPOSITORY = {"s3": {"bucket": "bucket", "endpoint": "127.0.0.1"}}
ON_COMPLETION, ON_DELETION = "OnWorkflowCompletion", "OnWorkflowDeletion"


def add_artifacts(random: Random, job: JSON) -> None:
    spec = job["spec"]
    leaves = {
        each["name"]: each
        for each in spec["templates"]
        if each.keys() & {"container", "containerSet", "plugin"} and "daemon" not in each
    }
    for leaf in leaves.values():
        if "outputs" in leaf or random.random() < 0.5:
            rule = {"strategy": random.choice([ON_COMPLETION, ON_DELETION, "Never"])}
            made = {"name": "file", "path": "/tmp/file"} | sometimes(random, 0.3, artifactGC=rule)
            leaf["outputs"] = leaf.get("outputs", {}) | {"artifacts": [made]}
    for template in spec["templates"]:
        calls = {each["name"]: each for each in calls_in(template)}
        for call in calls.values():
            if "arguments" not in call or call["template"] not in leaves:
                continue
            text = call["arguments"]["parameters"][0]["value"]
            if calls[text.split(".")[1]]["template"] in leaves:
                source = text.replace("parameters.out", "artifacts.file")
                call["arguments"]["artifacts"] = [{"name": "given", "from": source}]
                leaves[call["template"]]["inputs"]["artifacts"] = [{"name": "given", "path": "/tmp/given"}]
    timing = {ANNOTATION: json.dumps(draw_outcomes(random, 1, hopeless=False)[-1])}
    spec["artifactGC"] = (
        {"podMetadata": {"annotations": timing}}
        | sometimes(random, 0.8, strategy=random.choice([ON_COMPLETION, ON_DELETION]))
        | sometimes(random, 0.15, forceFinalizerRemoval=True)
    )
