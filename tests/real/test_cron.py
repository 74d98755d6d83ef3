import asyncio
import json
import subprocess

import pytest

from framework_ctl.api.resources import POD, WORKFLOW
from framework_ctl.api.workflow_kinds import CRON_WORKFLOW
from testbed.crons import cron
from testbed.frameworks import FOREVER
from testbed.objects import eventually
from testbed.peers import PeerMissing, peer_path


@pytest.fixture
def argo(kubeconfig, tmp_path):
    try:
        program = peer_path("PEER_ARGO_CLI")
    except PeerMissing as missing:
        pytest.skip(str(missing))

    async def run(*arguments):
        # With no ARGO_SERVER in its environment, it talks only to the kubeconfig's server.
        env = {"KUBECONFIG": str(kubeconfig), "HOME": str(tmp_path)}
        done = await asyncio.to_thread(
            subprocess.run, [program, *arguments], env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


async def test_the_argo_cron_commands(site, argo, tmp_path):
    async def reaches(condition):
        async def check():
            obj = await site.cluster.get(CRON_WORKFLOW, site.namespace, "cron")
            state = (
                obj["metadata"].get("annotations", {}).get("framework-ctl/cron-state", "").partition("/")[0]
            )
            return state and condition(state, obj["status"]) and obj["status"]

        return await eventually(check)

    await site.controller()
    file = tmp_path / "cron.json"
    file.write_text(json.dumps(cron("@yearly", FOREVER, concurrencyPolicy="Replace", timezone="Asia/Tokyo")))
    await argo("cron", "create", file)
    await reaches(lambda state, status: state == "Waiting")
    await argo("cron", "suspend", "cron")
    await reaches(lambda state, status: state == "Paused")
    assert (await argo("cron", "list")).splitlines()[1].split()[-3:] == ["@yearly", "Asia/Tokyo", "true"]
    await argo("cron", "resume", "cron")
    await reaches(lambda state, status: state == "Waiting")

    await argo("submit", "--from", "cronwf/cron", "--name", "by-hand")
    await reaches(lambda state, status: status["active"])
    assert "by-hand" in (await argo("cron", "get", "cron")).partition("Active Workflows:")[2]

    stop = {"expression": "cronworkflow.succeeded >= 2"}
    file.write_text(json.dumps(cron("@every 2s", concurrencyPolicy="Replace", stopStrategy=stop)))
    await argo("cron", "update", file)
    status = await reaches(lambda state, status: state == "Stopped" and not status["active"])
    assert status["failed"] >= 1
    read = json.loads(await argo("cron", "get", "cron", "-o", "json"))["status"]
    assert all(read[key] == status[key] for key in ("succeeded", "failed", "phase", "lastScheduledTime"))
    assert "Succeeded" in await argo("list", "-l", "workflows.argoproj.io/cron-workflow=cron")

    await site.kubectl("patch", "cronwf/cron", "--type=merge", "-p", '{"spec": {"timezone": "Mars/Base"}}')
    await reaches(lambda state, status: status["conditions"])
    assert "unknown time zone 'Mars/Base'" in await site.kubectl("describe", "cronwf/cron")
    await argo("cron", "delete", "cron")
    await site.emptied(CRON_WORKFLOW, WORKFLOW, POD)
    assert len(site.started) == len(set(site.started))
