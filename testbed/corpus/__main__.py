"""Runs every Workflow of the corpus that can run offline with `framework-ctl run`, and prints a row for each.

It runs in a network namespace with no route out. The programs in `stand_ins/` play those of images.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from fnmatch import fnmatch
from pathlib import Path
from threading import Lock

from framework_ctl.api.resources import JSON
from testbed.control_plane import ROOT
from testbed.corpus.expectations import Result, judge, why_not_runnable
from testbed.corpus.files import CORPUS, Example, containers, examples, mappings, plain, supporting
from testbed.corpus.offline import go_offline

_STAND_INS = Path(__file__).with_name("stand_ins")
_COMMAND = [sys.executable, "-m", "framework_ctl"]
_PATIENCE = 600
_IMAGES = {"argoproj/argosay": "argosay", "nginx": "nginx", "influxdb": "influxd"}
# HTTP templates call this port in place of public hosts.
_WEB_PORT = 8000
# Local pods share the host's ports, so examples that listen take turns.
_LISTENING = Lock()


def _with_stand_ins(workflow: JSON) -> JSON:
    """The only edits: two paths that are the image's own, and the hosts of HTTP templates."""
    text = json.dumps(workflow).replace('"/argosay"', '"argosay"')
    text = text.replace('"path": "/etc"', f'"path": {json.dumps(str(_STAND_INS))}')
    if any("http" in template for template in workflow["spec"].get("templates", ())):
        text = text.replace('"https://', f'"http://127.0.0.1:{_WEB_PORT}/')
    edited: JSON = json.loads(text)
    return edited


def _needed(workflow: JSON, offered: list[JSON]) -> list[JSON]:
    """The workflow, with the objects that it names, and those that they name."""
    found = [workflow]
    for user in found:
        text = json.dumps(user.get("spec", {})).replace("artifactRepositoryRef", "artifact-repositories")
        found += [each for each in offered if f'"{each["metadata"]["name"]}"' in text and each not in found]
    return found


def _run(example: Example, offered: list[JSON], folder: Path) -> Result:
    objects = _needed(_with_stand_ins(example.workflow), offered)
    used = {each["image"] for obj in objects for each in containers(obj)}
    images = {
        each: {"entrypoint": [_IMAGES[name]]} for each in used if (name := each.split(":")[0]) in _IMAGES
    }
    (folder / "objects.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
    (folder / "config.json").write_text(json.dumps({"executor": {"images": images}}))
    place = [f"--state-dir={folder / 'state'}"]
    command = [*_COMMAND, "run", str(folder / "objects.yaml"), f"--config={folder / 'config.json'}", *place]
    waits = any(each.get("suspend") == {} for each in mappings(example.workflow))
    listens = any(each["entrypoint"] != ["argosay"] for each in images.values())
    with (
        _LISTENING if listens else nullcontext(),
        (folder / "out").open("w") as out,
        (folder / "log").open("w") as log,
        subprocess.Popen(
            [*command, "-o", "json"], stdin=subprocess.DEVNULL, stdout=out, stderr=log, cwd=ROOT
        ) as run,
    ):
        deadline = time.monotonic() + _PATIENCE
        while run.poll() is None:
            time.sleep(1 if waits else 0.1)
            if time.monotonic() > deadline:
                run.kill()
            elif waits:
                _answer(example, place)
    printed = (folder / "out").read_text()
    return Result(json.loads(printed)["status"] if printed else {}, (folder / "log").read_text())


def _answer(example: Example, place: list[str]) -> None:
    """Plays the person whom a suspend step waits for."""
    subprocess.run([*_COMMAND, "resume", "@latest", *place], capture_output=True, cwd=ROOT)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m testbed.corpus", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="PATTERN", help="such as 'argo/dag-*'")
    parser.add_argument("--corpus", type=Path, default=CORPUS)
    parser.add_argument("--jobs", type=int, default=4, help="how many run at once")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save each one's status and output")
    args = parser.parse_args()
    chosen = [each for each in examples(args.corpus) if any(fnmatch(each.name, p) for p in args.only or "*")]
    if not chosen:
        parser.error(f"no such Workflows in {args.corpus}")
    # This installs the sandbox, if it has to, while there still is a network.
    subprocess.run([sys.executable, "-m", "framework_ctl.local.check_sandbox"], check=True, cwd=ROOT)
    go_offline()
    os.environ["PATH"] = os.pathsep.join(
        [str(_STAND_INS), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    offered = [
        *supporting(args.corpus),
        plain("Secret", "my-secret", stringData={"mypassword": "S00perS3cretPa55word"}),
        plain("ConfigMap", "artifact-repositories", data={"my-key": "archiveLogs: false"}),
    ]

    def row(example: Example) -> str:
        if why := why_not_runnable(example):
            verdict = "not runnable"
        else:
            with tempfile.TemporaryDirectory() as folder:
                result = _run(example, offered, Path(folder))
            passed, why = judge(example, result)
            verdict = "passed" if passed else "FAILED"
            if args.keep:
                args.keep.mkdir(parents=True, exist_ok=True)
                (args.keep / f"{example.name.replace('/', '_')}.json").write_text(
                    json.dumps(result._asdict())
                )
        print(f"{verdict:13}{example.name}: {why}\n", end="", flush=True)
        return verdict

    with subprocess.Popen([sys.executable, _STAND_INS / "web.py", str(_WEB_PORT)]) as web:
        try:
            with ThreadPoolExecutor(args.jobs) as pool:
                tally = Counter(pool.map(row, chosen))
        finally:
            web.kill()
    print(f"{tally['passed']} passed, {tally['FAILED']} failed, {tally['not runnable']} not runnable")
    return 1 if tally["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
