"""The controller, from a manifest to real containers."""

import json

import pytest

from testbed import images

pytestmark = pytest.mark.node


def role(name, count, script, **policy):
    main = {"name": "main", "image": images.BUSYBOX, "command": ["sh", "-c", script]}
    pod = {"spec": {"restartPolicy": "Never", "containers": [main]}}
    return {
        "name": name,
        "taskNumber": count,
        "frameworkAttemptCompletionPolicy": policy,
        "task": {"pod": pod},
    }


def test_a_framework_retries_a_task_and_stops_its_server(controller, pods):
    server = role("server", 1, "trap exit TERM; sleep 600 & wait", minFailedTaskCount=1)
    script = 'test "$FC_TASK_ATTEMPT_ID" -ge "$FC_TASK_INDEX"'
    workers = role("worker", 2, script, minFailedTaskCount=1, minSucceededTaskCount=2)
    workers["task"]["retryPolicy"] = {"maxRetryCount": 1}
    api = "frameworkcontroller.microsoft.com/v1"
    spec = {"executionType": "Start", "taskRoles": [server, workers]}
    framework = {"apiVersion": api, "kind": "Framework", "metadata": {"name": "job"}, "spec": spec}
    pods.kubectl("create", "-f", "-", stdin=json.dumps(framework))
    path = f"/apis/{api}/namespaces/{pods.namespace}/frameworks/job"
    done = pods.until(path, lambda found: (found.get("status") or {}).get("state") == "Completed")
    attempt = done["status"]["attemptStatus"]
    assert attempt["completionStatus"]["type"]["name"] == "Succeeded"
    tasks = attempt["taskRoleStatuses"][1]["taskStatuses"]
    assert [task["attemptStatus"]["id"] for task in tasks] == [0, 1]
    assert all(task["attemptStatus"]["podIP"].startswith("10.88.") for task in tasks)
    pods.until(pods.path, lambda found: not found["items"])


WORKFLOW = """
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: pipeline}
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - - {name: produce, template: produce}
        - - name: consume
            template: consume
            arguments:
              parameters:
                - name: text
                  value: "{{steps.produce.outputs.result}} {{steps.produce.outputs.parameters.file}}"
    - name: produce
      script: {image: IMAGE, command: [sh], source: "echo from-stdout; echo from-file > /tmp/out"}
      outputs:
        parameters: [{name: file, valueFrom: {path: /tmp/out}}]
    - name: consume
      inputs:
        parameters: [{name: text}]
      container: {image: IMAGE, command: [echo, "{{inputs.parameters.text}}"]}
"""


def test_a_workflow_passes_outputs(controller, pods):
    pods.kubectl("create", "-f", "-", stdin=WORKFLOW.replace("IMAGE", images.BUSYBOX))
    done = pods.until(
        f"{pods.argo}/workflows/pipeline", lambda found: found.get("status", {}).get("finishedAt")
    )
    assert done["status"]["phase"] == "Succeeded", done["status"]
    [consumer] = [
        pod for pod in pods.node.request("GET", pods.path)["items"] if "consume" in pod["metadata"]["name"]
    ]
    assert pods.logs(consumer["metadata"]["name"]) == "from-stdout from-file\n"
    assert "initContainers" not in consumer["spec"]
