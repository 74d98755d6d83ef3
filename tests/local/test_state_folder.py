"""Several processes, one state folder."""

import asyncio
import sys
import uuid

import psutil
import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP, FRAMEWORK, POD
from framework_ctl.local.cluster import embedded
from framework_ctl.local.errors import LocalError
from framework_ctl.local.folder import Job, JobRunning, StateFolder
from framework_ctl.local.run_store import open_job
from tests.local.pods import eventually, named, output, pod, printed, run, sh, status

JOB = Job(FRAMEWORK, "default", "job")


def marked(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if mark in " ".join(p.info["cmdline"] or ())]


async def test_two_runs_never_meet(tmp_path):
    async with embedded(tmp_path) as one, embedded(tmp_path) as two:
        await one.create(FRAMEWORK, named("job"))
        await two.create(FRAMEWORK, named("other"))
        assert await run(one, pod("p", sh("echo 1"))) + await run(two, pod("p", sh("echo 2"))) == "1\n2\n"
        with pytest.raises(ApiError, match="another process is running it"):
            await two.create(FRAMEWORK, named("job"))
        with pytest.raises(JobRunning):
            await embedded(tmp_path, claim=JOB).__aenter__()
    assert [job.name for job in StateFolder(tmp_path).jobs(FRAMEWORK)] == ["job", "other"]


async def test_another_process_acts_on_a_running_job(tmp_path):
    async with embedded(tmp_path) as cluster:
        await cluster.create(FRAMEWORK, named("job"))
        await cluster.create(POD, pod("p", sh("echo up; exec sleep 100")))
        with open_job(tmp_path, JOB) as other:
            assert other.run.running
            await printed(other, "p", "up")
            await other.delete(POD, "default", "p", uid="")
            await eventually(lambda: not other.objects(POD))
    with open_job(tmp_path, JOB) as other:
        assert not other.run.running
        assert await output(other, "p") == "up\n"


async def test_a_name_is_reused_and_a_deleted_job_leaves_nothing(tmp_path):
    async with embedded(tmp_path) as cluster:
        await cluster.create(FRAMEWORK, named("job"))
        await cluster.create(FRAMEWORK, named("sibling"))
    for _ in range(2):
        async with embedded(tmp_path) as cluster:
            last = await cluster.create(FRAMEWORK, named("job"))
    assert len(list((tmp_path / "runs").iterdir())) == 2
    for job, expected in ((JOB, [last["metadata"]["name"]]), (JOB._replace(name="sibling"), ["sibling"])):
        async with embedded(tmp_path, claim=job) as cluster:
            assert [obj["metadata"]["name"] for obj in cluster.objects(FRAMEWORK)] == expected
            await cluster.delete(*job, uid="")
    assert not list((tmp_path / "runs").iterdir())
    assert StateFolder(tmp_path).jobs(FRAMEWORK) == []


RUN = """
import asyncio, pathlib, resource, sys
from framework_ctl.api.resources import FRAMEWORK, POD
from framework_ctl.local.cluster import embedded
from tests.local.pods import named, pod, printed, sh, status
folder, runtime, count, script = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_NOFILE, (110, 110))
async def main():
    async with embedded(pathlib.Path(folder), runtime) as cluster:
        await cluster.create(FRAMEWORK, named("job"))
        for n in range(int(count)):
            await cluster.create(POD, pod(f"p{n}", sh(script)))
        await printed(cluster, "p7", "up")
        print(flush=True)
        print({(await status(cluster, f"p{n}"))["phase"] for n in range(int(count))})
asyncio.run(main())
"""


async def start(request, *args):
    return await asyncio.create_subprocess_exec(
        sys.executable, "-c", RUN, *args, stdout=asyncio.subprocess.PIPE, cwd=request.config.rootpath
    )


@pytest.mark.parametrize("runtime", ["sandbox", "host"])
async def test_a_killed_run_leaves_no_process_and_can_be_claimed(tmp_path, request, runtime):
    mark = str(uuid.uuid4())
    process = await start(request, tmp_path, runtime, "30", f"(sleep 100; : {mark}) & echo up; wait")
    await process.stdout.readline()
    assert len(marked(mark)) > 1
    process.kill()
    await process.wait()
    await eventually(lambda: not marked(mark) and not StateFolder(tmp_path).run_of(JOB).running)
    async with embedded(tmp_path, runtime, claim=JOB) as cluster:
        assert (await status(cluster, "p7"))["reason"] == "RunInterrupted"
        await printed(cluster, "p29", "up")
        assert await output(cluster, "p7") == "up\n"
    await eventually(lambda: not marked(mark))


async def test_a_fan_out_wider_than_the_file_limit(tmp_path, request):
    process = await start(request, tmp_path, "host", "130", "echo up; sleep 0.2")
    assert (await process.communicate())[0].strip() == b"{'Succeeded'}"


async def test_a_full_disk_ends_the_run_clearly(tmp_path):
    with pytest.raises(LocalError, match="disk is full"):
        async with embedded(tmp_path) as cluster:
            await cluster.create(FRAMEWORK, named("job"))
            cluster._disk._db.execute("PRAGMA max_page_count = 8")
            with pytest.raises(ApiError):
                await cluster.create(CONFIG_MAP, named("c", data={"k": "x" * 500_000}))
            await asyncio.sleep(60)
    with open_job(tmp_path, JOB) as store:
        assert store.jobs() == [JOB]


def test_a_newer_state_folder_is_refused(tmp_path):
    (tmp_path / "format").symlink_to("2")
    with pytest.raises(LocalError, match="format version 2"):
        StateFolder(tmp_path)


DIE_WHILE_SPAWNING = """
import os, subprocess, sys
from framework_ctl.local.runtimes.processes import Spawner
spawner, start = Spawner(os.open("/", os.O_RDONLY)), subprocess.Popen
subprocess.Popen = lambda *args, **options: (print(start(*args, **options).pid, flush=True), os._exit(0))
spawner.spawn(["sh", "-c", f"sleep 100; : {sys.argv[1]}"], os.environ, print)
"""


async def test_a_process_that_starts_as_the_run_dies_is_ended_too(request):
    mark = str(uuid.uuid4())
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-c",
        DIE_WHILE_SPAWNING,
        mark,
        stdout=asyncio.subprocess.PIPE,
        cwd=request.config.rootpath,
    )
    assert int((await process.communicate())[0]) > 0
    await eventually(lambda: not marked(mark))
