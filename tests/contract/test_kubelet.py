"""The stand-in kubelet, which other tests trust, does the same on both clusters."""

import json
import math

from framework_ctl.api.resources import POD
from testbed.kubelet import ANNOTATION, Kubelet, Outcome


async def reaches(api, pod, phase):
    await api.until(pod, lambda now: now["status"]["phase"] == phase)
    return (await api.find(pod))["status"]


async def test_pods_end_as_their_annotation_says_and_each_start_is_recorded(api):
    meta = {"annotations": {ANNOTATION: json.dumps([{"exit_code": 3}, {}])}}
    async with Kubelet(api.cluster, namespace=api.namespace) as kubelet:
        first = await api.create(POD, meta=meta)
        status = await reaches(api, first, "Failed")
        assert status["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3
        await api.delete(first)
        second = await api.create(POD, meta=meta)
        assert (await reaches(api, second, "Succeeded"))["podIP"] != status["podIP"]
    assert [start.uid for start in kubelet.starts] == [pod["metadata"]["uid"] for pod in (first, second)]


async def test_a_running_pod_obeys_deadlines_and_deletion(api):
    async with Kubelet(api.cluster, lambda *_: Outcome(seconds=math.inf), namespace=api.namespace, bind=True):
        late, deleted = [await api.create(POD, name) for name in "ab"]
        await reaches(api, late, "Running")
        await reaches(api, deleted, "Running")
        await api.patch(late, {"spec": {"activeDeadlineSeconds": 1}})
        assert await api.delete(deleted) is not None
        await api.gone(deleted)
        assert (await reaches(api, late, "Failed"))["reason"] == "DeadlineExceeded"
