"""Keywords as the command's options, so that they are checked in one place and mean the same in both."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal, TypedDict


class PlanOptions(TypedDict, total=False):
    """The plan options of the command. A size is a number of bytes, or text such as "4MiB"."""

    dims: Mapping[str, int] | None
    max: Mapping[str, int] | None
    budget: int | str | None
    total_budget: int | str | None
    memory: Mapping[str, int | str] | None
    reuse: Literal["auto", "none", "guarded", "waves", "tight"] | None
    order: Literal["auto", "source", "memory", "barriers"] | None
    backend: Literal["cpu", "wgpu"] | None
    threads: int | None
    align: int | None
    state: Mapping[str, str] | Iterable[str | tuple[str, str]] | None
    keep: Iterable[str] | None
    take: Iterable[str] | None
    arena_inputs: bool
    caller_outputs: bool
    tiling: bool
    rewrite: bool


class SessionOptions(PlanOptions, total=False):
    adapter: int | str | None


RENAMED = {"dims": "dim", "states": "state"}
ON_BY_DEFAULT = {"tiling", "rewrite"}


def arguments(keywords: Mapping[str, object]) -> list[str]:
    found = []
    for keyword, value in keywords.items():
        option = RENAMED.get(keyword, keyword).replace("_", "-")
        if value is None:
            continue
        if keyword in ON_BY_DEFAULT:
            found += [] if value else [f"--no-{option}"]
        elif isinstance(value, bool):
            found += [f"--{option}"] if value else []
        else:
            found += [f"--{option}={text}" for text in texts(value)]
    return found


def texts(value: object) -> list[str]:
    """One for each time that the option is to be given."""
    if isinstance(value, Mapping):
        value = value.items()
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [str(value)]
    return ["=".join(map(str, item)) if isinstance(item, tuple | list) else str(item) for item in value]
