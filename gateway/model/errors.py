"""The one error that reaches an operator as a sentence instead of a traceback."""


class OperatorError(Exception):
    """Something the operator can mend. The text names the cause and the mend, and holds no secret."""
