"""The graph as SVG: one column for each depth, and a crowded column as a block of small squares."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element

from framework_ctl.cli.reporting.history import Graph
from framework_ctl.cli.reporting.markup import add, clipped

_WIDTH, _HEIGHT, _PITCH, _GAP, _MARGIN = 150, 26, 36, 48, 8
_CELL, _CROWDED, _MAX_CELL_ROWS, _DOT = 13, 12, 30, 8


class _Box(NamedTuple):
    """`y` is measured from the middle of the picture."""

    x: int
    y: int
    width: int
    height: int


def draw(parent: Element, graph: Graph, path: list[str], anchors: Mapping[str, str]) -> None:
    columns: dict[int, list[str]] = defaultdict(list)
    for key, vertex in graph.items():
        columns[vertex.depth].append(key)
    boxes: dict[str, _Box] = {}
    # What edges attach to: a vertex's own box, or its block.
    ports: dict[str, _Box] = {}
    x = _MARGIN
    for _, keys in sorted(columns.items()):
        if len(keys) > _CROWDED:
            rows = min(_MAX_CELL_ROWS, math.isqrt(len(keys)))
            across = math.ceil(len(keys) / rows)
            block = _Box(x, -rows * _CELL // 2, across * _CELL, rows * _CELL)
            for index, key in enumerate(keys):
                row, column = divmod(index, across)
                boxes[key] = _Box(x + column * _CELL, block.y + row * _CELL, _CELL - 2, _CELL - 2)
                ports[key] = block
        else:
            # Near what they follow, so that few edges cross.
            keys.sort(
                key=lambda key: sum(ports[each].y for each in graph[key].after) / (len(graph[key].after) or 1)
            )
            for index, key in enumerate(keys):
                width, height = (_WIDTH, _HEIGHT) if graph[key].row else (_DOT, _DOT)
                middle = (2 * index + 1 - len(keys)) * _PITCH // 2
                boxes[key] = ports[key] = _Box(x, middle - height // 2, width, height)
        x += max(ports[key].width for key in keys) + _GAP
    # How far each column reaches from the middle.
    reach = [max(-ports[key].y for key in keys) for _, keys in sorted(columns.items())]
    half, width = max(reach) + 2 * _MARGIN, x - _GAP + _MARGIN
    # It shrinks a little before it scrolls.
    fit = f"width:100%;max-width:{width}px;min-width:{width * 3 // 4}px"
    svg = add(parent, "svg", style=fit, viewBox=f"0 {-half} {width} {2 * half}")

    def curves(pairs: Iterable[tuple[str, str]]) -> set[str]:
        edges = {(ports[a], ports[b], graph[a].depth, graph[b].depth) for a, b in pairs}
        return {_curve(a, b, max(reach[start + 1 : end], default=0)) for a, b, start, end in edges}

    critical = curves((a, b) for a, b in pairwise(path) if a in graph[b].after)
    others = curves((each, key) for key, vertex in graph.items() for each in vertex.after) - critical
    add(svg, "path", "edges", d="".join(sorted(others)))
    add(svg, "path", "edges critical", d="".join(sorted(critical)))
    _vertices(svg, graph, boxes, set(path), anchors)


def _curve(source: _Box, target: _Box, reach: int) -> str:
    """An edge that passes columns goes around them, since one behind a box would seem to end there."""
    x, y, end = source.x + source.width, source.y + source.height // 2, target.y + target.height // 2
    words = f"M{x} {y}"
    if reach:
        lane = max(reach + _MARGIN, abs(y)) * (1 if y > 0 else -1)
        words += f"c{_GAP // 2} 0 {_GAP // 2} {lane - y} {_GAP} {lane - y}"
        y = lane
    bend = target.x - _GAP // 2
    return f"{words}H{target.x - _GAP}C{bend} {y} {bend} {end} {target.x} {end}"


def _vertices(
    svg: Element, graph: Graph, boxes: Mapping[str, _Box], path: Collection[str], anchors: Mapping[str, str]
) -> None:
    for key, box in boxes.items():
        if not (row := graph[key].row):
            add(svg, "rect", "meeting", rx=_DOT, **box._asdict())
            continue
        link = add(svg, "a", row.phase + " critical" * (key in path), href=f"#{anchors[row.id]}")
        add(link, "title", text=f"{clipped(row.name, 200)}: {row.phase}")
        add(link, "rect", "box" if box.width == _WIDTH else "cell", rx=3, **box._asdict())
        if box.width == _WIDTH:
            add(link, "text", text=clipped(row.name, 19), x=box.x + 7, y=box.y + 17)
