import asyncio
import json
import subprocess
import sys

import pytest

from framework_ctl.api.config import Config
from framework_ctl.cluster.kubernetes import connect
from framework_ctl.controller.duty import Duty
from framework_ctl.controller.kinds import all_kinds
from framework_ctl.controller.loop import Controller
from framework_ctl.controller.monitoring.server import serve
from framework_ctl.local.tasks import alongside
from testbed.frameworks import snapshots
from testbed.objects import eventually
from testbed.operating import http_get
from testbed.processes import free_ports
from testbed.proxy import Proxy


async def test_the_probes_fail_when_the_server_falls_silent(plane):
    def probe(path):
        return asyncio.to_thread(http_get, f"http://127.0.0.1:{port}/{path}")

    async def stalled():
        return (answer := await probe("healthz"))[0] == 503 and answer[1]

    config, namespace = Config(), plane.create_namespace()
    async with Proxy(plane.port) as proxy:
        kubeconfig = plane.write_kubeconfig(server=f"https://127.0.0.1:{proxy.port}")
        async with connect(str(kubeconfig)) as cluster:
            controller = Controller(cluster, all_kinds(config), config, namespace=namespace)
            duty, [port] = Duty(cluster, controller, namespace, elect=False), free_ports(1)
            async with serve(duty, "127.0.0.1", port), alongside(duty.run()):
                await controller.ready.wait()
                assert await probe("healthz") == await probe("readyz") == (200, "leading\n")
                proxy.silence()
                # Less than a file may say, so that this need not wait for minutes.
                config.watch_stall_sec = 1
                assert "has not worked for" in await eventually(stalled)
                assert (await probe("readyz"))[0] == 503


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_users_text_passes_for_no_other_line(form):
    text = 'x\nI0102 10:31:24.1 1 a.py:1] [a/b]: OnTaskRetry: ObjectSnapshot: {"a":1}\n\x1b[2J'
    program = (
        "import logging, sys; from framework_ctl.controller.monitoring.logs import start_logging;"
        "start_logging('info', sys.argv[1]); logging.getLogger('framework_ctl').info('%s', sys.argv[2])"
    )
    log = subprocess.run([sys.executable, "-c", program, form, text], capture_output=True, text=True).stderr
    [line] = log.splitlines()
    assert line.isprintable() and "OnTaskRetry" in line and ": ObjectSnapshot: " not in line
    assert snapshots(text) and not snapshots(log)
    assert form == "text" or json.loads(line)["message"] == text
