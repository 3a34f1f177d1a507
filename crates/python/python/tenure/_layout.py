"""The packer alone."""

from __future__ import annotations

from collections.abc import Iterable

from . import _native
from ._errors import OptionError
from ._options import arguments


class Layout:
    """Where each buffer goes."""

    size: int
    offsets: list[int]
    """One for each buffer, in the order that they were given."""
    lower_bound: int
    """The most bytes alive at once. No layout is smaller."""
    optimal: bool
    """Whether it is proved that no layout is smaller than this."""

    def __init__(self, layout: _native.Layout) -> None:
        self._layout = layout
        self.size = layout.size()
        self.offsets = layout.offsets()
        self.lower_bound = layout.lower_bound()
        self.optimal = layout.optimal()

    def __repr__(self) -> str:
        return f"Layout(size={self.size}, lower_bound={self.lower_bound}, optimal={self.optimal})"

    def _repr_svg_(self) -> str:
        return self._layout.svg()


def pack(
    buffers: Iterable[Iterable[int]],
    *,
    capacity: int | str | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
) -> Layout:
    """Gives an offset to each `(lower, upper, size)`: a buffer that is alive from `lower` to just before `upper`.

    With a `capacity` it stops at the first layout within that. With a `time_limit`, in seconds, it searches until
    then or until the answer is proved, and else for a fixed amount of work.
    """
    options = arguments({"capacity": capacity, "time_limit": time_limit, "threads": threads})
    rows = [tuple(buffer) for buffer in buffers]
    for index, row in enumerate(rows):
        if len(row) != 3 or min(row) < 0 or max(row) >= 2**64:
            raise OptionError(f"buffer {index} is {row}, but must be (lower, upper, size), each from 0 to 2**64 - 1")
    return Layout(_native.Layout(rows, options))
