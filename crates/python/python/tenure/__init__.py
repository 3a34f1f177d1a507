"""Tells how many bytes a tensor graph needs, and runs it in those bytes."""

from ._errors import (
    BudgetError,
    InputError,
    ModelError,
    ModelNotFoundError,
    OptionError,
    RunError,
    TenureError,
    UnsupportedError,
)
from ._layout import Layout, pack
from ._model import Model, load, plan, session
from ._native import VERSION
from ._plan import Plan
from ._session import Port, Session

__version__ = VERSION
__all__ = [
    "BudgetError",
    "InputError",
    "Layout",
    "Model",
    "ModelError",
    "ModelNotFoundError",
    "OptionError",
    "Plan",
    "Port",
    "RunError",
    "Session",
    "TenureError",
    "UnsupportedError",
    "load",
    "pack",
    "plan",
    "session",
]
