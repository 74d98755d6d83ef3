"""Building and running pods in tests."""

import asyncio

from framework_ctl.api.resources import POD


def sh(script, name="main", **more):
    return {"name": name, "image": "unused", "command": ["sh", "-c", script], **more}


def named(name, **more):
    return {"metadata": {"namespace": "default", "name": name}, **more}


def pod(name, *containers, **spec):
    return named(name, spec={"restartPolicy": "Never", "containers": list(containers), **spec})


def mounts(**paths):
    return [{"name": name, "mountPath": path} for name, path in paths.items()]


async def eventually(check):
    async with asyncio.timeout(60):
        while not (result := check()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return result


async def status(cluster, name, check=lambda status: status["phase"] in ("Succeeded", "Failed")):
    def current():
        found = cluster.peek(POD, "default", name)["status"]
        return check(found) and found

    return await eventually(current)


async def output(cluster, name, container="main", **options):
    return b"".join([chunk async for chunk in cluster.logs("default", name, container, **options)]).decode()


async def printed(cluster, name, text, container="main"):
    async with asyncio.timeout(60):
        while text not in await output(cluster, name, container):  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def run(cluster, obj):
    """The output of a pod that must succeed."""
    await cluster.create(POD, obj)
    name = obj["metadata"]["name"]
    final, text = await status(cluster, name), await output(cluster, name)
    assert final["phase"] == "Succeeded", (text, final)
    return text


def ending(status, index=0, group="containerStatuses"):
    return status[group][index]["state"]["terminated"]
