"""A plan, and the reports on it."""

from __future__ import annotations

import json
from typing import Any, Literal

from . import _native


class Plan:
    """Where every tensor goes. Each key of `tenure plan --format json` is an attribute."""

    arena_bytes: int
    lower_bound_bytes: int
    unpacked_bytes: int
    weight_bytes: int
    streamed_bytes: int
    state_bytes: int
    total_bytes: int
    extra_work: float
    reuse: str
    reuse_reason: str
    order: str
    barriers: int
    barrier_floor: int
    arenas: list[int]
    unsupported: list[str]
    counted: list[dict[str, Any]]
    buffers: list[dict[str, Any]]
    commands: list[dict[str, Any]]
    options: dict[str, Any]
    format_version: int
    fingerprint: str
    lowering: str

    def __init__(self, plan: _native.Plan) -> None:
        self._plan = plan
        vars(self).update(json.loads(plan.report("json")))

    def report(self, format: Literal["text", "json", "csv", "svg", "html", "dot"] = "text") -> str:
        """What `tenure plan --format` prints. The JSON is a saved plan, for `tenure run --plan`."""
        return self._plan.report(format)

    def explain(self, tensor: str) -> str:
        """Why a tensor lives that long, whose bytes it took, and why it does not run in place."""
        return self._plan.explain(tensor)

    def __str__(self) -> str:
        return self.report()

    def __repr__(self) -> str:
        sizes = ("total_bytes", "arena_bytes", "weight_bytes", "state_bytes")
        return f"Plan({', '.join(f'{size}={getattr(self, size)}' for size in sizes)})"

    def _repr_svg_(self) -> str:
        return self.report("svg")
