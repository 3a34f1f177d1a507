"""The exceptions. Each has the message that the command would print."""


class TenureError(Exception):
    """The base of all of Tenure's exceptions."""


class ModelError(TenureError):
    """The model is unreadable or damaged, or cannot be imported."""


class ModelNotFoundError(ModelError, FileNotFoundError):
    """The model's file does not exist."""


class OptionError(TenureError, ValueError):
    """The options are wrong, or do not suit the model."""


class BudgetError(TenureError):
    """Nothing fits the budget or capacity."""


class UnsupportedError(TenureError):
    """The back end has no kernel for an operator."""


class InputError(TenureError, ValueError):
    """The arrays or the names given to a session do not suit its plan."""


class RunError(TenureError, RuntimeError):
    """Any other failure, such as an index out of range or a lost device."""
