"""Runs the Workflow in a file in virtual time, and prints its phase and its messages."""

import json
import sys
from pathlib import Path

from framework_ctl.api.workflow import WorkflowStatus
from testbed.world import in_world


@in_world
async def main(world):
    status = WorkflowStatus.model_validate(await world.run(json.loads(Path(sys.argv[1]).read_text())))
    print(status.phase, status.message, *{node.message[:300] for node in list(status.nodes.values())[-3:]})


if __name__ == "__main__":
    main()
