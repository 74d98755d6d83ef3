"""The metrics that Workflows define."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.utils import floatToGoString

from framework_ctl.nodes.plan import Sample

PREFIX = "argo_workflows_"
# When there is no room, a series that has been idle for this long gives up its place.
IDLE_SECONDS = 3600
_LONGEST_TEXT = 2048
_TYPES = {"Count": "counter", "Observe": "histogram"}
_PARTS = ("_bucket", "_sum", "_count")

Key = tuple[str, tuple[tuple[str, str], ...]]


@dataclass(slots=True)
class _Family:
    type: str
    help: str
    buckets: tuple[float, ...]
    members: int = 0

    @property
    def cost(self) -> int:
        """How many series Prometheus stores for each set of labels."""
        return len(self.buckets) + 3 if self.type == "histogram" else 1


@dataclass(slots=True)
class _Series:
    value: float = 0
    counts: list[int] = field(default_factory=list)
    touched: float = 0
    # For a real-time gauge that is running: from when, and for which Workflow.
    since: float | None = None
    owner: str = ""


class CustomMetrics:
    def __init__(self, most_series: int, clock: Callable[[], float]) -> None:
        self._most = self._room = most_series
        self._clock = clock
        self._families: dict[str, _Family] = {}
        # The longest idle comes first.
        self._series: OrderedDict[Key, _Series] = OrderedDict()
        self._running: dict[str, set[Key]] = {}

    def record(self, sample: Sample, owner: str) -> str | None:
        """Returns why the sample was dropped, if it was."""
        kind, buckets = _TYPES.get(sample.operation, "gauge"), tuple(sorted(set(sample.buckets)))
        wanted = _Family(kind, sample.help[:_LONGEST_TEXT], buckets)
        # To Prometheus, an empty label is no label.
        key = sample.name, tuple(sorted(pair for pair in sample.labels.items() if pair[1]))
        if problem := self._clash(sample, wanted) or (
            None if key in self._series else self._add(key, wanted)
        ):
            return f"metric {sample.name[:200]}: {problem}"
        series = self._series[key]
        self._touch(key)
        if sample.since is not None:
            series.since, series.owner = sample.since, owner
            self._running.setdefault(owner, set()).add(key)
        elif sample.operation == "Set":
            series.since, series.value = None, sample.value
        else:
            series.since = None
            series.value += -sample.value if sample.operation == "Sub" else sample.value
            if kind == "histogram":
                series.counts[bisect_left(buckets, sample.value)] += 1
        return None

    def stop_clocks(self, owner: str) -> None:
        """The Workflow has finished or is gone, so its real-time gauges keep the value that they have."""
        for key in self._running.pop(owner, ()):
            if (series := self._series.get(key)) and series.owner == owner:
                series.value, series.since = self._value(series), None

    def _clash(self, sample: Sample, wanted: _Family) -> str | None:
        name, histogram = sample.name, wanted.type == "histogram"
        if len(name) + sum(len(key) + len(value) for key, value in sample.labels.items()) > _LONGEST_TEXT:
            return f"its name and labels have over {_LONGEST_TEXT} characters"
        for label in sample.labels:
            if not label or label.startswith("__") or (histogram and label == "le"):
                return f"Prometheus doesn't allow the label {label!r} here"
        if known := self._families.get(name):
            if known.type != wanted.type:
                return f"it is already a {known.type}, so it can't be a {wanted.type}"
            return None if known.buckets == wanted.buckets else "it already has other buckets"
        for part in _PARTS:
            whole = self._families.get(name.removesuffix(part))
            if (whole and whole.type == "histogram") or (histogram and name + part in self._families):
                return f"a histogram's series ending in {part} would share a name with another metric"
        return None

    def _add(self, key: Key, wanted: _Family) -> str | None:
        while self._room < wanted.cost <= self._most:
            oldest, series = next(iter(self._series.items()))
            if self._clock() - series.touched < IDLE_SECONDS:
                break
            if series.since is None:
                self._remove(oldest)
            else:
                self._touch(oldest)
        if self._room < wanted.cost:
            return f"the controller keeps at most {self._most} custom series (maxCustomSeries)"
        self._room -= wanted.cost
        self._families.setdefault(key[0], wanted).members += 1
        self._series[key] = _Series(counts=[0] * (len(wanted.buckets) + 1))
        return None

    def _touch(self, key: Key) -> None:
        self._series[key].touched = self._clock()
        self._series.move_to_end(key)

    def _remove(self, key: Key) -> None:
        del self._series[key]
        family = self._families[key[0]]
        self._room += family.cost
        family.members -= 1
        if not family.members:
            del self._families[key[0]]

    def _value(self, series: _Series) -> float:
        return series.value if series.since is None else max(0, self._clock() - series.since)

    def collect(self) -> Iterator[Metric]:
        # The library would add `_total` to a counter's name, and queries written for Argo have none.
        metrics = {
            name: Metric(PREFIX + name, family.help, "unknown" if family.type == "counter" else family.type)
            for name, family in self._families.items()
        }
        for (name, pairs), series in self._series.items():
            metric, labels = metrics[name], dict(pairs)
            if metric.type != "histogram":
                metric.add_sample(metric.name, labels, self._value(series))
                continue
            bounds = (*map(floatToGoString, self._families[name].buckets), "+Inf")
            for bound, count in zip(bounds, accumulate(series.counts), strict=True):
                metric.add_sample(f"{metric.name}_bucket", labels | {"le": bound}, count)
            metric.add_sample(f"{metric.name}_sum", labels, series.value)
            metric.add_sample(f"{metric.name}_count", labels, sum(series.counts))
        yield from metrics.values()
