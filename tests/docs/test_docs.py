"""The examples in the docs work, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


MANIFESTS = {
    f"{page.stem}-{number}": text
    for page in PAGES
    for number, text in enumerate(blocks(page, "yaml"))
    if re.search("^kind: (Framework|Workflow|CronWorkflow)$", text, re.MULTILINE)
}


def shell(script, folder):
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "FRAMEWORK_CTL_STATE_DIR": str(folder / "state"),
    }
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_whole_manifest_lints_and_runs(name, tmp_path):
    (tmp_path / "job.yaml").write_text(MANIFESTS[name])
    shell("framework-ctl lint job.yaml", tmp_path)
    if "kind: CronWorkflow" not in MANIFESTS[name]:
        shell("framework-ctl run --runtime sandbox job.yaml", tmp_path)


def test_getting_started(tmp_path):
    page = ROOT / "docs" / "getting-started.md"
    (tmp_path / "hello.yaml").write_text(blocks(page, "yaml")[0])
    script = blocks(page, "sh")[0].replace(" run ", " run --runtime sandbox ")
    assert shell(script, tmp_path).count("hello from task 1") == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
