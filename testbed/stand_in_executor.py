"""What the pods of the stand-in kubelet report in our own tests."""

from framework_ctl.api.resources import JSON
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.local.stand_ins.executor import (
    main_container,
    orders_of,
    reports,
    result_for,
    write_result,
)


def task_result(pod: JSON, *, complete: bool = True) -> JSON | None:
    """Stdout and every output file hold the container's `args`, joined by spaces."""
    if not reports(orders := orders_of(pod)):
        return None
    text = " ".join(main_container(pod).get("args", ())).replace("$$", "$")
    return result_for(pod, text, {name: text for name, *_ in orders["parameters"]}, complete=complete)


async def report(cluster: Cluster, pod: JSON, _outcome: object) -> None:
    """For the stand-in kubelet's `before_end`. A pod annotated `testbed/silent` reports nothing."""
    if "testbed/silent" not in pod["metadata"].get("annotations", {}) and (result := task_result(pod)):
        await write_result(cluster, result)
