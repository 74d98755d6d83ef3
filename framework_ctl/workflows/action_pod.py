"""Makes the executor a pod's `main`: for HTTP, resource and data templates, and to delete artifacts."""

from framework_ctl.api import executor_layout as layout
from framework_ctl.api.executor import ExecutorSettings
from framework_ctl.api.resources import JSON
from framework_ctl.workflows import executor_pod as parts
from framework_ctl.workflows.executor_pod import MAIN, Duties, extend

# The image's whole installation, since the small runtime has no expressions, YAML or jq.
_IMAGE_LAUNCHER = ["/usr/local/bin/python", "-I", "-B", "-X", "utf8", "-m", "framework_ctl.executor"]


def attach_action(pod: JSON, action: JSON, duties: Duties, settings: ExecutorSettings) -> JSON:
    """`action` has one of `http`, `resource`, `data` and `deleteArtifacts`. All but the last report."""
    metadata, spec = dict(pod["metadata"]), dict(pod["spec"])
    spec["containers"] = [dict(container) for container in spec["containers"]]
    main = next(container for container in spec["containers"] if container["name"] == MAIN)
    reports = "deleteArtifacts" not in action
    orders = parts.message_path(main) | parts.duty_orders(pod, duties, report=reports)
    orders |= {
        "action": action,
        "inputs": duties.input_artifacts,
        # No command is there to write them, though an init container may.
        "outputs": [each | {"optional": True} for each in duties.output_artifacts],
    }
    main.pop("args", None)
    main["image"] = settings.image
    if settings.local:
        main["command"] = [*parts.LOCAL_LAUNCHER, "act"]
        orders["scratch"] = "/tmp"
        listed = action.get("data", {}).get("source", {}).get("artifactPaths", {})
        locations = [*duties.locations, listed, *action.get("deleteArtifacts", ())]
        orders |= parts.mount_artifact_folder(spec, main, locations, settings)
        if "resource" in action:
            metadata["annotations"] = metadata.get("annotations", {}) | {layout.RESOURCE_ACCESS: "true"}
            extend(main, "env", _local_token(metadata["name"]))
    else:
        orders["scratch"] = layout.SHARED
        _run_from_image(spec, main, settings)
        if reports and spec.get("automountServiceAccountToken") is False:
            extend(main, "volumeMounts", [parts.token_mount(spec)])
    extend(main, "env", parts.environment(orders))
    return pod | {"metadata": metadata, "spec": spec}


def _run_from_image(spec: JSON, main: JSON, settings: ExecutorSettings) -> None:
    main["command"] = [*_IMAGE_LAUNCHER, "act"]
    main["imagePullPolicy"] = settings.image_pull_policy
    main["resources"] = main.get("resources") or settings.resources
    user = parts.identity(spec, main, owns_inputs=False)
    main["securityContext"] = user | parts.RESTRICTED | (main.get("securityContext") or {})
    extend(spec, "volumes", [{"name": parts.SHARED["name"], "emptyDir": {}}])
    extend(main, "volumeMounts", [parts.SHARED])


def _local_token(pod_name: str) -> list[JSON]:
    uid = f"{layout.PRIVATE}UID"
    return [
        {"name": uid, "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}},
        {"name": layout.LOCAL_TOKEN, "value": f"{pod_name}/$({uid})"},
    ]
