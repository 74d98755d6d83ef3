import json

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.cluster.kubernetes import connect
from testbed.frameworks import code, framework
from testbed.objects import eventually
from testbed.workflows import pod, workflow

EXEC_VERSION = "client.authentication.k8s.io/v1"


@pytest.mark.parametrize("source", ["file", "plugin"])
async def test_the_controller_goes_on_after_its_token_is_revoked(site, tmp_path, source):
    async def issue(account):
        await site.kubectl("create", "serviceaccount", account)
        subject = f"--serviceaccount={site.namespace}:{account}"
        await site.kubectl("create", "rolebinding", account, "--clusterrole=cluster-admin", subject)
        token = (await site.kubectl("create", "token", account)).strip()
        credential = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": {"token": token}}
        (tmp_path / "next").write_text(token if source == "file" else json.dumps(credential))
        (tmp_path / "next").replace(tmp_path / "current")
        return token

    async def revoked():
        try:
            async with connect(str(site.plane.write_kubeconfig(user={"token": old}))):
                return False
        except ApiError as error:
            return error.status == 401

    current = str(tmp_path / "current")
    plugin = {"exec": {"apiVersion": EXEC_VERSION, "command": "cat", "args": [current]}}
    old = await issue("old")
    kubeconfig = site.plane.write_kubeconfig(user={"tokenFile": current} if source == "file" else plugin)
    controller = await site.controller(kubeconfig=kubeconfig)
    assert code(await site.run(framework(name="before"))) == 0
    await issue("new")
    await site.kubectl("delete", "serviceaccount", "old")
    await eventually(revoked)
    assert code(await site.run(framework(name="after"))) == 0
    assert (await site.run(workflow(pod())))["phase"] == "Succeeded"
    assert controller.poll() is None
