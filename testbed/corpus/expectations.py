"""What each example is meant to give. These are model-labelled, from the examples' text and comments."""

import json
import re
from fnmatch import fnmatch
from typing import NamedTuple

from framework_ctl.api.resources import JSON
from testbed.corpus.files import Example, refusal


class Result(NamedTuple):
    status: JSON
    # What `run` showed, with the pods' output.
    log: str


_NOT_RUNNABLE = {
    "kfp/*": "needs the drivers and the servers of Kubeflow Pipelines",
    "argo/arguments-artifacts": "downloads from a public host",
    "argo/input-artifact-[agsh]*": "downloads from a public host",
    "argo/output-artifact-*": "uploads to a public host",
    "argo/ci": "clones from a public host",
    "argo/ci-output-artifact": "clones from a public host",
    "argo/influxdb-ci": "clones from a public host",
    "argo/fun-with-gifs": "has an invalid label, and downloads from a public host",
    "argo/webhdfs-*": "needs a WebHDFS server",
    "argo/exit-handler-slack": "needs the address of a Slack webhook filled in",
    "argo/hello-windows": "needs Windows",
    "argo/hello-hybrid": "needs Windows",
    "argo/sidecar-dind": "needs a privileged Docker daemon",
    "argo/dns-config": "local runs refuse dnsConfig",
    "argo/resource-claims*": "local runs refuse resourceClaims",
    "argo/forever": "never ends, by design",
    "argo/work-avoidance": "needs a MinIO server named minio",
    "argo/artifactory-artifact": "needs an Artifactory server",
    "argo/k8s-jobs": "has no name, and creates a Job, which local runs don't serve",
    "argo/k8s-orchestration": "creates a Job, which local runs don't serve",
    "argo/daemoned-stateful-set-with-service": "creates a StatefulSet, which local runs don't serve",
    "argo/k8s-resource-log-selector": "needs Kubeflow's training operator",
    "argo/resource-flags": "needs OpenShift",
    "argo/suspend-template-outputs": "needs a value that only `argo node set` can give, on a cluster",
}
# The examples that are meant to fail, and the steps that fail in them.
_FAILS = {
    "dag-continue-on-fail": {"B", "E"},
    "dag-disable-failFast": {"C(0)", "C(1)", "C(2)", "C(3)"},
    "dag-task-level-timeout": {"B"},
    "exit-handlers": {"exit-handlers"},
    "loops-arbitrary-sequential-steps": {"unit-step(3:exit_code:1,message:will fail and stop here)"},
    "pod-gc-strategy*": {"fail"},
    "step-level-timeout": {"sleep1", "sleep2"},
    "timeouts-step": {"timeouts-step"},
    "timeouts-workflow": {
        f"{name}({index}:{index + 1})" for name in ("sleep-one-day", "unschedulable") for index in range(3)
    },
}
# Those whose steps exit with a random code.
_BY_CHANCE = ("custom-metrics", "resubmit", "retry-*", "*/retry-with-steps", "template-defaults")
_COIN = r"flip-coin \| (heads|tails)\n"
# Regular expressions that must be found in what `run` showed, followed by the status as JSON.
_SHOWS = {
    "arguments-parameters*": [r"\| hello world"],
    "artifact-disable-archive": [r"consume-artifact \| hello world\n.*hello world\n", r"\| \./web.py"],
    "artifact-passing": [r"consume-artifact \| hello world"],
    "artifact-passing-subpath": [r"list-artifact \| hello_world.txt", r"consume-artifact \| hello world"],
    "artifact-path-placeholders": [r'"actual-lines-count".*"value": "3"'],
    "*-with-entrypoint-arg-passing": [r"\| hello world"],
    "coinflip": [_COIN + r"(?s:.*)\| it was \1"],
    "*coinflip-recursive": [r"\| it was heads"],
    "*conditional-parameters": [_COIN + r'(?s:.*)"stepresult", "value": "\1"'],
    "conditionals": [r"(?s)(\| < hello >.*){3}"],
    "container-set-template/graph-workflow": [r"(?s)main/a \|.*main/[bc] \|.*main/[bc] \|.*main/d \|"],
    "container-set-template/outputs-result-workflow": [r"a \| hi\n", r"b: Succeeded"],
    "container-set-template/workspace-workflow": [r'"name": "out".*"value": "hi"'],
    "continue-on-fail": [r"C: Failed", r"D \| hello world"],
    "cron-backfill#2": [r"run for 2020-05-19", r"run for 2020-05-21"],
    "daemon-nginx": [r"nginx-client \| Welcome"],
    "*-daemon-retry-strategy": [r"(?s)(\| Welcome.*){6}"],
    "daemon-step": [r"\| 21 points stored"],
    "dag-daemon-task": [r"\| \d\d points stored"],
    "dag-continue-on-fail": [r"D \| hello world", r"G: Omitted"],
    "dag-diamond": [r"(?s)\| A\n.*\| [BC]\n.*\| [BC]\n.*\| D\n"],
    "dag-disable-failFast": [r"E \| hello world"],
    "dag-enhanced-depends": [r"should-not-execute: Omitted", r"should-execute-3: Succeeded"],
    "dag-targets": [r"(?s)\A(?!.*\| [BD]\n).*\| E\n"],
    "dag-task-level-timeout": [r"B: Failed \(timeout\)"],
    "exit-code-output-variable": [r"Exit code was: 123"],
    "exit-handler-dag-level": [r"(?s)(onExit \| task cleanup.*){4}"],
    "exit-handler-step-level": [r"(?s)(onExit \| step cleanup.*){3}"],
    "exit-handler-with-artifacts": [r"onExit \| Welcome"],
    "exit-handler-with-param": [r"onExit \| hello world"],
    "exit-handlers": [r"send e-mail: \S+ Failed", r"\| boohoo!", r"celebrate: Skipped"],
    "expression-destructure-json": [r"\| 123\n"],
    "expression-destructure-json-complex": [r'\["Baris","Mo","Jai"\]'],
    "expression-reusing-verbose-snippets": [r"minimum of 15 and a maximum of 57"],
    "expression-tag-template-workflow": [r'"value": "hello 30 @ 20\d\d'],
    "fibonacci-seq-conditional-param": [r"printresult \| 5\n"],
    "global-outputs": [r"(?s)(consume-global-(param|art) \| hello world.*){4}"],
    "global-parameters*": [r"\| hello world"],
    "handle-large-output-results": [r'\(0:0\) \| "a"', r'\(2:2\) \| "c"'],
    "hello-world": [r"\| hello world"],
    "http-hello-world": [r"good: Succeeded", r"bad: Failed"],
    "init-container": [r"(?s)\| hello\n.*\| bye\n"],
    "input-artifact-raw": [r"\| the raw file"],
    "intermediate-parameters": [r"deploy-prod: Skipped"],
    "key-only-artifact": [r"consume \| hello"],
    "life-cycle-hooks-tmpl-level": [r"step2.hooks.success \| GET"],
    "life-cycle-hooks-wf-level": [r"hooks.running \| GET", r"onExit \| GET"],
    "loops": [r"\| hello world", r"\| goodbye world"],
    "loops-param-result": [r"sleeping for 20 seconds", r"sleeping for 30 seconds"],
    "map-reduce": [r"map\(3:3\): Succeeded", r"reduce: Succeeded"],
    "nested-workflow": [
        r"\nconsume \| input parameter value: my-output-parameter",
        r"\nconsume \| hello world",
    ],
    "output-parameter": [r"consume-parameter \| hello world"],
    "parameter-aggregation": [
        r'\| \["odd","even","odd","even"\]',
        r"print\(0:1\) \| 1",
        r"print\(1:2\) \| 2",
    ],
    "parameter-aggregation-dag": [r'\| \["1","2","3","4"\]', r"num:4\) \| 2"],
    "parameter-aggregation-script": [r"num:3\): Skipped", r"num:4\) \| 2"],
    "recursive-for-loop": [r"\| 10\n", r"continue: Skipped"],
    "scripts-*": [r"generate \| (\d+)\n(?s:.*)result was: \1\n"],
    "secrets": [r"from env: S00per", r"from file: S00per"],
    "sidecar-nginx": [r"\| Welcome"],
    "skipped-output-defaults/consumer-input-default": [r"got: \[fallback-from-input\]"],
    "skipped-output-defaults/expression-fallback": [r'"value": "expr-fallback"'],
    "skipped-output-defaults/producer-output-default": [r"got: \[hello-from-producer\]"],
    "status-reference": [r"the flakey container failed", r"succeeded: Skipped"],
    "step-level-timeout": [r"sleep1: Failed \(timeout\)"],
    "template-on-exit": [r"(?s)(onExit \| goodbye world.*){2}"],
    "timeouts-*": [r"deadline"],
    "variables-showcase": [r"workflow.status += Succeeded"],
    "volumes-emptydir": [r"Volume mounted and found"],
    "volumes-existing": [r"print \| accessed at"],
    "volumes-pvc": [r"print \| hello world"],
}


def why_not_runnable(example: Example) -> str:
    listed = (why for pattern, why in _NOT_RUNNABLE.items() if fnmatch(example.name, pattern))
    return refusal(example.workflow) or next(listed, "")


def judge(example: Example, result: Result) -> tuple[bool, str]:
    """Whether the example gave the result that it is meant to, and what it gave."""
    name, status = example.name.removeprefix("argo/"), result.status
    if not (phase := status.get("phase")):
        return False, f"it did not end: {result.log.strip()[-300:]!r}"
    every = status["nodes"].values() if "nodes" in status else ()
    failed = [each for each in every if each["type"] == "Pod" and each["phase"] != "Succeeded"]
    meant = next((steps for pattern, steps in _FAILS.items() if fnmatch(name, pattern)), None)
    if any(fnmatch(name, pattern) for pattern in _BY_CHANCE):
        right, why = _follows_from_exit_codes(status, failed), f"{phase}, as its random exit codes decide"
    elif meant:
        shown = {each["displayName"] if each.get("boundaryID") else name for each in failed}
        right, why = phase == "Failed" and shown == meant, "Failed, in the steps that are meant to"
    else:
        right, why = phase == "Succeeded", "Succeeded"
    if not right:
        causes = [f"{each['displayName']}: {each.get('message')}" for each in failed[:3]]
        return False, f"{phase}: {'; '.join(causes) or status.get('message')}"
    text = result.log + json.dumps(status)
    wanted = [each for pattern, listed in _SHOWS.items() if fnmatch(name, pattern) for each in listed]
    if missing := [each for each in wanted if not re.search(each, text)]:
        return False, f"{phase}, but its output lacks {missing[0]}"
    if left := re.search(r"\| .*(\{\{.*)", result.log):
        return False, f"{phase}, but a pod printed a tag: {left[1]}"
    return True, why + ", with the expected output" * bool(wanted)


def _follows_from_exit_codes(status: JSON, failed: list[JSON]) -> bool:
    """Pods failed only by choice, and the Workflow only if one was not retried or its retries ran out."""
    final = [each for each in failed if not each.get("nodeFlag", {}).get("retried")]
    spent = [
        each for each in status["nodes"].values() if (each["type"], each["phase"]) == ("Retry", "Failed")
    ]
    return (
        all(re.fullmatch(r"main: Error \(exit code [1-4]\)", each.get("message", "")) for each in failed)
        and all(re.search("No more retries|expression|duration", each["message"]) for each in spent)
        and status["phase"] == ("Failed" if final or spent else "Succeeded")
    )
