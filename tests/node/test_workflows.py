"""HTTP, resource and data templates, container sets and artifacts: the controller with real containers."""

import json

import pytest
import yaml

from testbed import images, node_workflows
from testbed.node_workflows import nodes_of, parameters_of

pytestmark = pytest.mark.node


def create(pods, kind, name, version="v1", **content):
    manifest = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **content}
    pods.kubectl("create", "-f", "-", stdin=json.dumps(manifest))


def run(pods, text, **fields):
    spec = {"entrypoint": "main", **yaml.safe_load(text), **fields}
    create(pods, "Workflow", "flow", "argoproj.io/v1alpha1", spec=spec)
    return pods.until(f"{pods.argo}/workflows/flow", lambda found: found.get("status", {}).get("finishedAt"))


def test_resource_templates(controller, pods):
    pods.kubectl("create", "role", "maps", "--verb=*", "--resource=configmaps")
    pods.kubectl("create", "rolebinding", "maps", "--role=maps", f"--serviceaccount={pods.namespace}:default")
    node_workflows.check_life(run(pods, node_workflows.LIFE_OF_A_CONFIG_MAP))


REQUESTS = """
automountServiceAccountToken: false
templates:
  - name: main
    steps:
      - - {name: server, template: server}
      - - name: get
          template: get
          arguments: {parameters: [{name: host, value: "{{steps.server.ip}}"}]}
        - {name: forbidden, template: forbidden, continueOn: {failed: true}}
  - name: server
    daemon: true
    container:
      image: IMAGE
      command: [sh, -c, "trap exit TERM; echo '{\\"a\\": 1}' > /tmp/x; httpd -f -p 8080 -h /tmp & wait"]
      readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
  - name: get
    inputs: {parameters: [{name: host}]}
    http: {url: "http://{{inputs.parameters.host}}:8080/x", successCondition: response.statusCode == 200}
    outputs: {parameters: [{name: a, valueFrom: {expression: "jsonpath(response.body, '$.a')"}}]}
  - name: forbidden
    resource: {action: get, flags: [deploy, any]}
""".replace("IMAGE", images.BUSYBOX)


def test_an_http_template_and_the_rights_of_a_resource_template(controller, pods):
    nodes = nodes_of(run(pods, REQUESTS))
    assert nodes["get"]["phase"] == "Succeeded", nodes
    assert (nodes["get"]["outputs"]["result"], parameters_of(nodes["get"])) == ('{"a": 1}\n', {"a": "1"})
    assert nodes["forbidden"]["phase"] == "Failed"
    assert f'{pods.namespace}:default" cannot get resource "deployments"' in nodes["forbidden"]["message"]


def test_container_sets(controller, pods):
    node_workflows.check_sets(run(pods, node_workflows.CONTAINER_SETS))


def test_artifacts_are_passed_listed_and_collected(controller, pods, s3):
    create(pods, "Secret", "s3", stringData=s3.secret)
    bucket = {key: value for key, value in s3.location("")["s3"].items() if key != "key"}
    create(pods, "ConfigMap", "artifact-repositories", data={"own": json.dumps({"s3": bucket})})
    node_workflows.check_artifacts(run(pods, node_workflows.ARTIFACTS, artifactRepositoryRef={"key": "own"}))
    pods.until(f"{pods.argo}/workflows/flow", lambda _: s3.keys("store") == node_workflows.AFTER_COMPLETION)
    pods.kubectl("delete", "workflow", "flow", "--timeout=100s")
    assert s3.keys("store") == node_workflows.AFTER_DELETION


GANG = """
automountServiceAccountToken: false
templates:
  - name: main
    outputs: {parameters: [{name: who, valueFrom: {path: /tmp/who}}]}
    framework:
      outputsFrom: {index: 1}
      taskRoles:
        - name: worker
          taskNumber: 2
          task:
            retryPolicy: {maxRetryCount: 1}
            pod:
              spec:
                containers:
                  - name: main
                    image: IMAGE
                    command: [sh, -c, "echo $FC_TASK_INDEX/$FC_TASK_ATTEMPT_ID > /tmp/who; grep /1 /tmp/who"]
""".replace("IMAGE", images.BUSYBOX)


def test_a_framework_step_has_the_outputs_of_its_named_tasks_last_attempt(controller, pods):
    node = nodes_of(run(pods, GANG))["flow"]
    assert (node["phase"], parameters_of(node)) == ("Succeeded", {"who": "1/1"}), node
