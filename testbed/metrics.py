"""Reads Prometheus' text format."""

import re

_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


class Metrics:
    def __init__(self, text: str) -> None:
        self._text = text

    def samples(self, name: str) -> list[tuple[dict[str, str], float]]:
        lines = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self._text, re.MULTILINE)
        return [(dict(_LABEL.findall(labels)), float(value)) for labels, value in lines]

    def total(self, name: str, **patterns: str) -> float:
        """The sum of the samples whose labels match these regular expressions."""
        return sum(
            value
            for labels, value in self.samples(name)
            if all(re.fullmatch(pattern, labels.get(key, "")) for key, pattern in patterns.items())
        )
