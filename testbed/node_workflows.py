"""Workflows that must end alike on a real node and in a local run, each with the check of its result."""

import json

from framework_ctl.api.resources import JSON
from testbed.images import BUSYBOX


def nodes_of(workflow: JSON) -> dict[str, JSON]:
    return {node["displayName"]: node for node in workflow["status"]["nodes"].values()}


def parameters_of(node: JSON) -> dict[str, str]:
    return {each["name"]: each.get("value") for each in node["outputs"]["parameters"]}


LIFE_OF_A_CONFIG_MAP = """
templates:
  - name: main
    steps:
      - - {name: create, template: create}
        - {name: apply, template: apply, arguments: {parameters: [{name: data, value: '{a: "1", b: "2"}'}]}}
      - - {name: again, template: apply, arguments: {parameters: [{name: data, value: '{a: "3"}'}]}}
      - - {name: strategic, template: strategic}
      - - {name: json, template: json}
      - - {name: replace, template: replace}
      - - {name: delete, template: delete}
      - - {name: left, template: left}
  - name: create
    inputs:
      artifacts:
        - name: manifest
          path: /manifest.yaml
          raw: {data: "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: kept-, labels: {t: kept}}}"}
    resource: {action: create, setOwnerReference: true, manifestFrom: {artifact: {name: manifest}}}
    outputs:
      parameters:
        - {name: name, valueFrom: {jsonPath: "{.metadata.name}"}}
        - {name: owner, valueFrom: {jqFilter: ".metadata.ownerReferences[0].uid"}}
  - name: apply
    inputs: {parameters: [{name: data}]}
    resource:
      action: apply
      successCondition: data.a > 0
      manifest: |
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: c}
        data: {{inputs.parameters.data}}
    outputs: &data {parameters: [{name: data, valueFrom: {jqFilter: .data}}]}
  - name: strategic
    resource:
      action: patch
      manifest: "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {c: d}}"
    outputs: *data
  - name: json
    resource: {action: patch, mergeStrategy: json, flags: [cm, c], manifest: "[{op: remove, path: /data/a}]"}
    outputs: *data
  - name: replace
    resource:
      action: replace
      flags: [--validate=false]
      manifest: "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {t: doomed}}, data: {e: f}}"
    outputs: *data
  - name: delete
    resource: {action: delete, flags: [configmap, --selector, t=doomed]}
  - name: left
    resource: {action: get, flags: [configmaps, -l, t]}
    outputs: {parameters: [{name: names, valueFrom: {jsonPath: "{.items[*].metadata.name}"}}]}
"""


def check_life(workflow: JSON) -> None:
    assert workflow["status"]["phase"] == "Succeeded", workflow["status"]
    nodes = nodes_of(workflow)
    created = parameters_of(nodes["create"])
    assert created["owner"] == workflow["metadata"]["uid"]
    steps = ("apply", "again", "strategic", "json", "replace")
    data = [json.loads(parameters_of(nodes[name])["data"]) for name in steps]
    assert data == [{"a": "1", "b": "2"}, {"a": "3"}, {"a": "3", "c": "d"}, {"c": "d"}, {"e": "f"}]
    assert parameters_of(nodes["left"]) == {"names": created["name"]}


CONTAINER_SETS = """
templates:
  - name: main
    dag: {failFast: false, tasks: [{name: good, template: good}, {name: bad, template: bad}]}
  - name: good
    inputs: {artifacts: [{name: seed, path: /work/log, raw: {data: "seed "}, mode: 438}]}
    outputs: {parameters: [{name: log, valueFrom: {path: /work/log}}]}
    volumes: [{name: work, emptyDir: {}}]
    containerSet:
      volumeMounts: [{name: work, mountPath: /work}]
      retryStrategy: {retries: "2", duration: 10ms}
      containers:
        - {name: last, dependencies: [main], SH "sleep 0.3; printf last >> /work/log"]}
        - {name: main, dependencies: [flaky], SH "printf 'main ' >> /work/log"]}
        - {name: flaky, SH "sleep 0.1; printf 'try ' >> /work/log; grep -q 'try try try' /work/log"]}
  - name: bad
    containerSet:
      containers:
        - {name: fails, SH "exit 3"]}
        - {name: second, dependencies: [fails], SH "true"]}
        - {name: third, dependencies: [second], SH "true"]}
        - {name: absent, image: IMAGE, command: [/no/such/program]}
        - {name: after-absent, dependencies: [absent], SH "true"]}
""".replace("SH", "image: IMAGE, command: [sh, -c,").replace("IMAGE", BUSYBOX)


def check_sets(workflow: JSON) -> None:
    nodes = nodes_of(workflow)
    assert nodes["good"]["phase"] == "Succeeded", nodes["good"]
    assert parameters_of(nodes["good"]) == {"log": "seed try try try main last"}
    assert (nodes["bad"]["phase"], nodes["fails"]["phase"]) == ("Failed", "Failed")
    assert "dependency 'fails' exited with code 3" in nodes["second"]["message"]
    assert "dependency 'second' exited with code 64" in nodes["third"]["message"]
    assert "can't start '/no/such/program'" in nodes["absent"]["message"]
    assert "dependency 'absent'" in nodes["after-absent"]["message"]


ARTIFACTS = """
artifactGC: {strategy: OnWorkflowCompletion}
templates:
  - name: main
    steps:
      - - {name: write, template: write}
      - - {name: list, template: list}
        - name: read
          template: read
          arguments:
            artifacts:
              - {name: packed, from: "{{steps.write.outputs.artifacts.packed}}"}
              - {name: part, from: "{{steps.write.outputs.artifacts.loose}}", subPath: sub/b}
              - {name: log, s3: {key: PREFIX/main.log}}
              - {name: kept, s3: {key: PREFIX/kept}}
  - name: write
    archiveLocation: {archiveLogs: true, s3: {key: PREFIX}}
    container: {SH "mkdir -p /out/sub; echo a > /out/a; echo b > /out/sub/b; echo said"]}
    outputs:
      artifacts:
        - {name: packed, path: /out}
        - {name: loose, path: /out, archive: {none: {}}}
        - {name: late, path: /out/a, artifactGC: {strategy: OnWorkflowDeletion}}
        - {name: kept, path: /out/a, s3: {key: PREFIX/kept}, artifactGC: {strategy: Never}}
        - {name: absent, path: /absent, optional: true}
  - name: list
    data:
      source: {artifactPaths: {name: all, s3: {key: PREFIX}}}
      transformation: [{expression: 'filter(data, {# contains "loose"})'}, {expression: 'map(data, {#[6:]})'}]
  - name: read
    inputs:
      artifacts:
        - {name: packed, path: /in/packed}
        - {name: part, path: /in/part}
        - {name: log, path: /in/log}
        - {name: kept, path: /in/kept}
    container: {SH "cd /in; cat packed/a part log kept > /seen"]}
    outputs: {parameters: [{name: seen, valueFrom: {path: /seen}}]}
""".replace("SH", f"image: {BUSYBOX}, command: [sh, -c,").replace("PREFIX", "store")
# What is stored once the Workflow has completed, and once it is deleted.
AFTER_COMPLETION = ["store/kept", "store/late.tgz"]
AFTER_DELETION = ["store/kept"]


def check_artifacts(workflow: JSON) -> None:
    assert workflow["status"]["phase"] == "Succeeded", workflow["status"]
    nodes = nodes_of(workflow)
    assert parameters_of(nodes["read"]) == {"seen": "a\nb\nsaid\na"}
    assert json.loads(nodes["list"]["outputs"]["result"]) == ["loose/a", "loose/sub/b"]
