"""The one error that reaches an operator as a sentence instead of a traceback."""


class OperatorError(Exception):
    """A failure that the operator can fix. Its text names the cause and the fix, and holds no secret."""
