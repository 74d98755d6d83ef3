"""Kubernetes timestamps: RFC 3339 text on the wire, seconds since the epoch in code."""

from datetime import UTC, datetime
from functools import lru_cache


def stamp(seconds: float) -> str:
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@lru_cache(maxsize=4096)
def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
