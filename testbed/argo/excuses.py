"""Tells a deliberate difference from a fault. docs/compatibility.md lists them all."""

from collections.abc import Iterator

from framework_ctl.api.resources import JSON


def allowances(theirs: JSON, ours: JSON) -> Iterator[tuple[str, str]]:
    """The outputs that only we have, each as a node's name and the output's. All else is still compared."""
    known = {node["name"]: node for node in theirs.get("status", {}).get("nodes", {}).values()}
    for node in ours.get("status", {}).get("nodes", {}).values():
        outputs = known.get(node["name"], {}).get("outputs", {})
        if "memoizationStatus" in node and "result" not in outputs:
            yield node["name"], "result"
        # Argo ends a daemon's node before its pod, and here it has no kubelet through which to end that.
        if node.get("podIP") and "artifacts" not in outputs:
            for artifact in node.get("outputs", {}).get("artifacts", ()):
                yield node["name"], f"artifact {artifact['name']}"


def excuse(theirs: JSON, ours: JSON) -> str:
    """What Argo did in this Workflow that we don't follow, and after which the two may go different ways."""
    nodes = theirs.get("status", {}).get("nodes", {})
    for node in nodes.values():
        if node["phase"] == "Error" and node.get("message") == "Max parallelism reached":
            return "Argo errs when an exit hook has to wait for parallelism"
    for parent in nodes.values():
        for hook in (nodes[each] for each in parent.get("children", ()) if each in nodes):
            if hook.get("nodeFlag", {}).get("hooked") and hook["phase"] != parent["phase"]:
                after = (nodes[each] for each in hook.get("children", ()) if each in nodes)
                if any(each["phase"] in ("Skipped", "Omitted") for each in after):
                    return "in Argo, a task that is passed over takes on the outcome of an exit hook"
    loops = {f"{node['name']}.onExit" for node in nodes.values() if node["type"] == "TaskGroup"}
    hooked = loops & {node["name"] for node in ours.get("status", {}).get("nodes", {}).values()}
    if hooked - {node["name"] for node in nodes.values()}:
        return "Argo runs a loop's own exit hook only if it visits the DAG again"
    return ""
