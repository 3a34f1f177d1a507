"""Running a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _native
from ._plan import Plan

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from ._arrays import Lent

ONNX_TYPES = {"float32": "float", "float64": "double", "object": "string"}


@dataclass(frozen=True)
class Port:
    """An input or an output, as ONNX Runtime's `NodeArg` describes one."""

    name: str
    dtype: str
    """NumPy's name for the type of its elements."""
    shape: list[int | str]

    @property
    def type(self) -> str:
        return f"tensor({ONNX_TYPES.get(self.dtype, self.dtype)})"


class Session:
    """A model with its weights, its arena and its states. Threads may share it, and their runs take turns."""

    def __init__(self, session: _native.Session) -> None:
        # The command and plans need no NumPy, which takes longer to import than most plans do to make.
        from . import _arrays

        self._arrays = _arrays
        self._session = session
        self._input_types = {port.name: port.dtype for port in self.get_inputs()}
        self._output_names = [port.name for port in self.get_outputs()]

    def get_inputs(self) -> list[Port]:
        """What a run takes. States are not among them."""
        return [Port(*port) for port in self._session.inputs()]

    def get_outputs(self) -> list[Port]:
        """What a run gives, in order. States are not among them."""
        return [Port(*port) for port in self._session.outputs()]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike], run_options: None = None
    ) -> list[NDArray[Any]]:
        """The outputs called `output_names`, or all of them. No later run changes them."""
        results = self._session.run(list(input_feed.items()), output_names or self._output_names, self._lend)
        return [self._arrays.adopt(result) if isinstance(result, _native.Block) else result for result in results]

    def _lend(self, name: str, value: ArrayLike) -> Lent:
        return self._arrays.lend(name, value, self._input_types.get(name))

    @property
    def plan(self) -> Plan | None:
        """The plan in use. If a dimension was left open, there is none before the first run."""
        plan = self._session.plan()
        return None if plan is None else Plan(plan)

    def state(self, name: str) -> NDArray[Any]:
        """A copy of a state."""
        return self._arrays.adopt(self._session.state(name))

    def set_state(self, name: str, value: ArrayLike) -> None:
        """Replaces a state."""
        self._session.set_state(self._arrays.lend(name, value))

    def reset_state(self) -> None:
        """Makes every state as it is in a new session."""
        self._session.reset_state()
