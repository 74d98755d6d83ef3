import json
import os
import re
import shutil
import site
import subprocess
import sys
import venv

import pytest
import yaml

from tests.cli.commands import ROOT

ANSWERS = {
    "framework": "there are 25997 primes below 300000",
    "pipeline": "there are 17984 primes below 200000",
}


@pytest.mark.parametrize("runtime", ["sandbox", "host"])
@pytest.mark.parametrize("name", ANSWERS)
def test_an_example_outlives_its_failure(ctl, name, runtime):
    done = ctl("run", ROOT / "examples" / f"{name}.yaml", "--runtime", runtime)
    assert ANSWERS[name] in done.stdout
    assert done.stdout.count("pretending to crash") == 1


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_example(ctl, tmp_path, source):
    """Only this package is installed; its dependencies and its build backend are those of the tests."""
    checkout, home = tmp_path / "checkout", tmp_path / "venv"
    for folder in ("framework_ctl", "states"):
        shutil.copytree(ROOT / folder, checkout / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, checkout)
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=checkout, check=True)
        [wanted] = checkout.glob("dist/*.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-C", checkout]
        for args in (["init", "-q"], ["add", "."], ["commit", "-q", "-m", "All"]):
            subprocess.run([*git, *args], check=True)
        wanted = f"git+{checkout.as_uri()}"
    venv.create(home, with_pip=True)
    [packages] = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    del ctl.env["PYTHONPATH"]
    install = ["install", "--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed", wanted]
    subprocess.run([home / "bin/pip", *install], env=ctl.env, check=True)
    shutil.rmtree(checkout)
    where = [home / "bin/python", "-c", "import framework_ctl, states; print(framework_ctl, states)"]
    assert (
        subprocess.check_output(where, cwd=tmp_path, env=ctl.env, text=True).count(os.fspath(packages)) == 2
    )
    ctl.program = [home / "bin/framework-ctl"]
    for name, answer in ANSWERS.items():
        assert answer in ctl("run", shutil.copy(ROOT / "examples" / f"{name}.yaml", tmp_path)).stdout


@pytest.fixture
def basic(ctl, corpus):
    """Gives the arguments that run one of FrameworkController's basic examples, sped up."""

    def arguments(name, server="echo serving; sleep 600"):
        text = (corpus / "frameworkcontroller/framework/basic" / f"{name}.yaml").read_text()
        objects = list(yaml.safe_load_all(re.sub(r"sleep \d+", "sleep 0.1", text)))
        for role in objects[0]["spec"]["taskRoles"]:
            pod = role["task"]["pod"]["spec"]
            for container in pod["containers"]:
                container.setdefault("command", ["sh", "-c", server])
            # It looks its peers up in the cluster's DNS.
            for container in pod.get("initContainers", ()):
                container["command"] = ["sh", "-c", "echo I am $(cat /proc/sys/kernel/hostname)"]
        config = ctl.folder / "config.json"
        bound = "framework{}RetryDelaySecForTransientConflictFailed"
        config.write_text(json.dumps({bound.format("Min"): 2, bound.format("Max"): 2}))
        return "run", ctl.file(*objects), "--config", config

    return arguments


def tasks(status):
    return [task for role in status["attemptStatus"]["taskRoleStatuses"] for task in role["taskStatuses"]]


def retries(status):
    counts = status["retryPolicyStatus"]
    return counts["totalRetriedCount"], counts["accountableRetriedCount"]


def code(status):
    return status["attemptStatus"]["completionStatus"]["code"]


@pytest.mark.parametrize(
    ("name", "ending", "attempts", "task_codes"),
    [
        ("batchsucceeded", 0, 1, [0]),
        ("batchfailedpermanent", 210, 1, [210]),
        ("batchfailedunknown", 1, 2, [1]),
        ("batchstatefulfailed", 1, 2, None),
        ("batchwithservicesucceeded", 0, 1, [-220, -220, 0, 0, 0]),
    ],
)
def test_a_basic_batch_job(ctl, basic, name, ending, attempts, task_codes):
    status = json.loads(ctl(*basic(name), "-o", "json", code=int(ending != 0)).stdout)["status"]
    assert (status["state"], code(status), retries(status)) == ("Completed", ending, (attempts - 1,) * 2)
    assert task_codes in (None, list(map(code, tasks(status))))
    assert max(map(retries, tasks(status))) == (attempts - 1,) * 2


def stopped(ctl, name, running):
    ctl("stop", name)
    assert running.wait() == 1
    status = ctl.get(name)["status"]
    assert (status["state"], code(status)) == ("Completed", -210)
    return status


def test_a_transient_failure_is_retried_for_ever_at_no_cost(ctl, basic):
    running = ctl.start(*basic(name := "batchfailedtransient"))
    running.says("| exit with transient", 4)
    status = stopped(ctl, name, running)
    total, accountable = retries(tasks(status)[0])
    assert (total >= 3, accountable, retries(status)) == (True, 0, (0, 0))


def test_a_conflict_retries_the_framework_after_a_delay(ctl, basic):
    running = ctl.start(*basic(name := "batchfailedtransientconflict"))
    running.says("| exit with transient conflict", 3)
    assert f"framework/{name}: Retrying" in running.said()
    total, accountable = retries(stopped(ctl, name, running))
    assert (total >= 2, accountable) == (True, 0)


def test_a_service_is_restarted_in_its_pod(ctl, basic):
    running = ctl.start(*basic("service", server="echo serving"))
    for index in range(3):
        running.says(f"server-{index} | serving", 2)
    assert set(map(retries, tasks(stopped(ctl, "service", running)))) == {(0, 0)}


def test_a_stateful_service_gets_a_new_pod_with_the_same_identity(ctl, basic):
    running = ctl.start(*basic("servicestateful", server="echo serving; sleep 0.2"))
    for index in range(3):
        running.says(f"serverstateful-{index}/ubuntu | I am serverstateful-{index}", 2)
    assert all(retries(task)[0] >= 1 for task in tasks(stopped(ctl, "servicestateful", running)))
