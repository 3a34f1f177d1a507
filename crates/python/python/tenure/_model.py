"""Loading a model."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from . import _native
from ._options import PlanOptions, SessionOptions, arguments
from ._plan import Plan
from ._session import Session

if TYPE_CHECKING:
    from typing_extensions import Unpack


@runtime_checkable
class Message(Protocol):
    """An `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | Message


class Model:
    """A graph, as `load` gives it. The weights stay in their file until a session needs them."""

    def __init__(self, source: Source) -> None:
        if isinstance(source, str | os.PathLike):
            self._model = _native.Model.from_path(os.fspath(source))
        elif isinstance(source, bytes | bytearray | memoryview):
            self._model = _native.Model.from_bytes(bytes(source))
        elif isinstance(source, Message):
            self._model = _native.Model.from_bytes(source.SerializeToString())
        else:
            raise TypeError(f"expected a path, bytes or an onnx.ModelProto, not {type(source).__name__}")

    def plan(self, **options: Unpack[PlanOptions]) -> Plan:
        """Tells how many bytes the model needs, without allocating them."""
        return Plan(self._model.plan(arguments(options)))

    def session(self, **options: Unpack[SessionOptions]) -> Session:
        """Readies the model to run. A dimension that no option mentions takes its length from the inputs."""
        return Session(self._model.session(arguments(options)))


def load(source: Source | Model) -> Model:
    """Reads a model from a path, from the bytes of a file, or from an `onnx.ModelProto`."""
    return source if isinstance(source, Model) else Model(source)


def plan(source: Source | Model, **options: Unpack[PlanOptions]) -> Plan:
    """Short for `load(source).plan(...)`."""
    return load(source).plan(**options)


def session(source: Source | Model, **options: Unpack[SessionOptions]) -> Session:
    """Short for `load(source).session(...)`."""
    return load(source).session(**options)
