"""The object store that pods would fill and empty."""

from collections import defaultdict

from framework_ctl.api.resources import JSON
from framework_ctl.local.stand_ins.executor import orders_of


def key_of(artifact: JSON) -> str:
    return str(artifact["s3"]["key"])


def is_collector(pod_name: str) -> bool:
    return "-artgc-" in pod_name


def keys_to_delete(collector: JSON) -> list[str]:
    return [key_of(each) for each in orders_of(collector)["action"]["deleteArtifacts"]]


def keys_to_load(pod: JSON) -> list[str]:
    loaders = (each | {"name": "main"} for each in pod["spec"].get("initContainers", ()))
    orders = (orders_of({"spec": {"containers": [each]}}) for each in loaders)
    return [key_of(artifact) for each in orders for artifact in each.get("inputs", ())]


class Bucket:
    def __init__(self) -> None:
        # For each object that exists, the UID of the Workflow that wrote it.
        self.owners: dict[str, str] = {}
        # All that each key has ever held, and the keys that have ever been deleted.
        self.contents: dict[str, set[str]] = defaultdict(set)
        self.deleted: set[str] = set()

    def upload(self, result: JSON, content: str) -> None:
        for key in map(key_of, result["outputs"].get("artifacts", ())):
            self.owners[key] = result["metadata"]["ownerReferences"][0]["uid"]
            self.contents[key].add(content)

    def collect(self, collector: JSON) -> None:
        for key in keys_to_delete(collector):
            self.owners.pop(key, None)
            self.deleted.add(key)
