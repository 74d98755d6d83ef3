"""One page with no script, which loads nothing. It shows no spec and no inputs."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from framework_ctl.api.resources import FRAMEWORK
from framework_ctl.api.times import seconds, stamp
from framework_ctl.cli.jobs.explanation import duration, elapsed, failure
from framework_ctl.cli.jobs.output import sources
from framework_ctl.cli.jobs.results import outputs_of, stored_outputs
from framework_ctl.cli.jobs.view import FAILURES, JobView, Row
from framework_ctl.cli.reporting.drawing import draw
from framework_ctl.cli.reporting.history import Graph, critical_path, graph_of
from framework_ctl.cli.reporting.markup import add, clipped
from framework_ctl.cluster.protocol import Cluster

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_TICKS, _LONGEST_TEXT, _DEEPEST_INDENT = 4, 20_000, 12


async def page(cluster: Cluster, job: JobView, place: str) -> str:
    pods = [each.pod for each in await sources(cluster, job)] if job.resource == FRAMEWORK else []
    cause, (done, total) = await failure(cluster, job), job.progress
    root = Element("html", lang="en")
    head = add(root, "head")
    add(head, "meta", charset="utf-8")
    add(head, "meta", http_equiv="Content-Security-Policy", content=_POLICY)
    add(head, "meta", name="viewport", content="width=device-width")
    add(head, "link", rel="icon", href="data:,")
    add(head, "title", text=f"{job.title}: {job.phase}")
    SubElement(head, "style").text = Path(__file__).with_name("page.css").read_text()
    body = add(root, "body")
    add(add(body, "h1", text=f"{job.title} "), "span", f"badge {job.phase}", job.phase)
    began = f"Started {job.tree.started}, ran for {elapsed(job.tree)}. " if job.tree.started else ""
    add(body, "p", "quiet", f"{began}{done:,} of {total:,} done. In the namespace {job.namespace} {place}.")
    if cause or job.tree.message:
        add(body, "pre", f"cause {job.phase}", "\n".join(cause) or job.tree.message)
    _Sections(body, job, graph_of(job, pods)).write()
    add(body, "p", "quiet", f"Written by framework-ctl at {stamp(time.time())}. Times are in whole seconds.")
    return "<!doctype html>\n" + tostring(root, encoding="unicode", method="html")


def _nested(root: Row) -> Iterator[tuple[int, Row]]:
    stack = [(0, row) for row in reversed(root.children)]
    while stack:
        yield (entry := stack.pop())
        stack += [(entry[0] + 1, row) for row in reversed(entry[1].children)]


class _Sections:
    def __init__(self, body: Element, job: JobView, graph: Graph) -> None:
        self._body, self._job, self._graph = body, job, graph
        self._path = critical_path(graph)
        self._rows = list(_nested(job.tree))
        self._anchors = {row.id: f"row-{index}" for index, (_, row) in enumerate(self._rows)}
        rows = list(job.tree.walk())
        times = [seconds(each) for row in rows for each in (row.started, row.finished) if each]
        self._end = max(times, default=0) if job.finished else time.time()
        self._start = min(times, default=self._end)
        self._length = max(self._end - self._start, 1)

    def write(self) -> None:
        attempts = [vertex.row for vertex in self._graph.values() if vertex.row]
        if outputs := list(self._outputs("")):
            self._pairs(self._section("Outputs"), outputs)
        if failed := [row for row in attempts if row.phase in FAILURES]:
            listing = add(self._section("Errors"), "ul", "scroll")
            for row in failed:
                self._link(item := add(listing, "li"), row)
                add(item, "span", text=" " + clipped(row.message.partition("\n")[0], 300))
        if not attempts:
            add(self._body, "p", text="Nothing has started.")
            return
        legend = add(section := self._section("Graph"), "p")
        for phase, count in Counter(row.phase for row in attempts).most_common():
            add(legend, "span", f"badge {phase}", f"{count:,} {phase}")
        draw(add(section, "div", "scroll graph"), self._graph, self._path, self._anchors)
        chain = add(self._section("Critical path"), "ol", "scroll chain")
        for row in filter(None, (self._graph[key].row for key in self._path)):
            self._link(item := add(chain, "li"), row)
            add(item, "span", "quiet", f" {elapsed(row)}")
        self._timeline(self._section("Timeline"))

    def _section(self, title: str) -> Element:
        section = add(self._body, "section", id=title.lower().replace(" ", "-"))
        add(section, "h2", text=title)
        return section

    def _link(self, parent: Element, row: Row) -> None:
        add(parent, "a", text=clipped(row.name, 100), href=f"#{self._anchors[row.id]}")

    def _outputs(self, row_id: str) -> Iterator[tuple[str, str]]:
        yield from outputs_of(self._job, row_id).items()
        # Only the names: a location may hold credentials.
        if artifacts := stored_outputs(self._job, row_id).get("artifacts"):
            yield "artifacts", ", ".join(each["name"] for each in artifacts)

    def _pairs(self, parent: Element, pairs: list[tuple[str, str]]) -> None:
        listing = add(parent, "dl")
        for name, value in pairs:
            add(listing, "dt", text=name)
            add(listing, "dd", text=clipped(value, _LONGEST_TEXT))

    def _timeline(self, section: Element) -> None:
        add(section, "p", "quiet", "The critical path is outlined. Open a row for its message and outputs.")
        axis = add(add(section, "div", "axis"), "div", "track")
        for tick in sorted({round(self._length * index / _TICKS) for index in range(_TICKS + 1)}):
            add(axis, "span", text=duration(tick), style=f"left:{min(tick / self._length, 1):.2%}")
        critical = set(self._path)
        for depth, row in self._rows:
            details = add(section, "details", row.phase + " critical" * (row.id in critical))
            summary = add(details, "summary")
            indent = f"padding-left:{min(depth, _DEEPEST_INDENT)}em"
            add(summary, "span", "name", clipped(row.name, 200), style=indent)
            add(summary, "span", "phase", row.phase)
            track = add(summary, "span", "track")
            if row.started:
                start, end = seconds(row.started), seconds(row.finished) if row.finished else self._end
                left, width = (start - self._start) / self._length, (end - start) / self._length
                place = f"left:{left:.2%};width:{width:.2%}"
                add(track, "span", "bar" if row.id in self._graph else "span", style=place)
            add(summary, "span", "length", elapsed(row))
            facts = {"name": row.name, "message": row.message, "started": row.started}
            facts |= {"finished": row.finished, "pod": row.pod, "node": row.host}
            pairs = [(name, value) for name, value in facts.items() if value]
            outputs = [(f"output {name}", value) for name, value in self._outputs(row.id)]
            # A link to something inside a closed <details> opens it.
            self._pairs(add(details, "div", id=self._anchors[row.id]), pairs + outputs)
