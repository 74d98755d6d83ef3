"""Labels, annotations and names. Argo's clients work these out again, so their forms are fixed."""

import re

_ARGO = "workflows.argoproj.io/"
WORKFLOW_LABEL = _ARGO + "workflow"
PHASE_LABEL = _ARGO + "phase"
COMPLETED_LABEL = _ARGO + "completed"
ON_EXIT_LABEL = _ARGO + "on-exit"
INSTANCE_LABEL = _ARGO + "controller-instanceid"
ARCHIVING_LABEL = _ARGO + "workflow-archiving-status"
REPORTED_LABEL = _ARGO + "report-outputs-completed"
CONFIG_MAP_TYPE_LABEL = _ARGO + "configmap-type"
NODE_ID = _ARGO + "node-id"
NODE_NAME = _ARGO + "node-name"
POD_NAME_FORMAT = _ARGO + "pod-name-format"
PROGRESS = _ARGO + "progress"
DISPLAY_NAME = _ARGO + "display-name"
SCHEDULED_TIME = _ARGO + "scheduled-time"
DEFAULT_REPOSITORY = _ARGO + "default-artifact-repository"
FINALIZER = _ARGO + "status"
ARTIFACT_FINALIZER = _ARGO + "artifact-gc"

# On a Workflow, `<uid>/<n>`: it has finished n times. On a pod or a result, the n that it belongs to.
# A retry uses the same node IDs and pod names again, and this tells the new from the old.
RUN = "framework-ctl/run"
# On a pod: "result" if it reports one, "daemon" if it is one, and "set" if it is a container set.
TRAITS = "framework-ctl/traits"
# On a step's Framework: the task whose outputs are the step's, as `<role>-<index>`. Its traits are "result",
# "outputs" if the step can't do without that result, and "progress" if the task reports any.
OUTPUT_TASK = "framework-ctl/output-task"
# On a pod that was halted: its node's outcome.
VERDICT = "framework-ctl/verdict"
# On a pod for which nothing is left to do. It takes the pod out of the controller's watch.
SETTLED_LABEL = "framework-ctl/settled"


def fnv1a(text: str) -> int:
    value = 0x811C9DC5
    for byte in text.encode():
        value = ((value ^ byte) * 0x01000193) & 0xFFFFFFFF
    return value


def node_id(workflow: str, node_name: str, collisions: int = 0) -> str:
    if node_name == workflow:
        return workflow
    return f"{workflow}-{fnv1a(node_name + '~' * collisions)}"


def pod_name(workflow: str, template: str, node: str, name_format: str) -> str:
    """`node` is the node's ID."""
    if node == workflow or name_format == "v1":
        return node
    prefix = f"{workflow}-{template}" if template else workflow
    return f"{prefix[:242]}-{node.rpartition('-')[2]}"


def framework_name(pod: str, node: str) -> str:
    """From the name that the node's pod would have. It must be a DNS label, and never the Workflow's own."""
    stem, _, number = (pod, "", str(fnv1a(node))) if pod == node else pod.rpartition("-")
    return f"{re.sub('[^a-z0-9]+', '-', stem.lower())[:52].rstrip('-')}-{number}"


def cache_key_rule(key: str) -> str | None:
    """What is wrong with a memoization key, if anything is."""
    if re.fullmatch(r"[a-zA-Z0-9][-a-zA-Z0-9]{0,252}", key):
        return None
    return f"invalid cache key {key[:300]!r}: use letters, digits and '-'"
