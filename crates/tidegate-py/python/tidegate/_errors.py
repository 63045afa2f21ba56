"""The package's exceptions. The native module raises them by name."""


class TidegateError(Exception):
    """The base of all of tidegate's exceptions."""


class SettingsError(TidegateError, ValueError):
    """A limit, a root or a permission is unknown or senseless, in an argument, a variable or the file."""


class RunError(TidegateError, OSError):
    """A command could not be started. One that starts and fails is a result, not an exception."""


class CommandNotFoundError(RunError, FileNotFoundError):
    """There is no such program."""


class RecallError(TidegateError):
    """A recall has no answer."""


class UnknownIdError(RecallError, LookupError):
    """The id is malformed, wrong or expired."""


class BudgetError(TidegateError):
    """A budget or a context window is too small to start an agent, or cannot pay for a further request."""


class AccountsError(TidegateError, OSError):
    """The accounts of a shared run cannot be reached, or refuse us."""


class ToolError(TidegateError):
    """Stands in for a `bounded` function's exception whose message is over the cap and cannot be changed."""
