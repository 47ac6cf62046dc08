"""Operators' regular expressions. RE2 matches in time linear in the text, so no pattern can stall a node."""

from functools import lru_cache
from typing import Annotated, Any

import re2
from pydantic import AfterValidator, Field

MAX_PATTERN = 2000


@lru_cache(maxsize=4096)
def compiled(pattern: str) -> Any:
    """An object with the methods of `re.Pattern`. Raises ValueError, which says what is wrong with the pattern."""
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 2**20
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        said = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"this is no regular expression in RE2's syntax: {said}") from None


def _pattern(value: str) -> str:
    compiled(value)
    return value


Pattern = Annotated[str, Field(min_length=1, max_length=MAX_PATTERN), AfterValidator(_pattern)]
