"""The author of what a command or an Airflow task does, for code that is not given one."""

import getpass
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from gateway.model.authors import Author

MAX_LENGTH = 200  # characters of either part; more are cut off

_acting: ContextVar[Author | None] = ContextVar("author", default=None)


def local_user() -> str:
    """Who runs this process. It is what the environment says, and no proof."""
    if named := os.environ.get("HELIOGRAPH_AUTHOR", "").strip():
        return named
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"


@contextmanager
def acting_as(author: Author) -> Iterator[None]:
    token = _acting.set(author)
    try:
        yield
    finally:
        _acting.reset(token)


def current_author() -> Author:
    """The one that `acting_as` has set, or else this process's user and program."""
    return _acting.get() or Author(local_user(), f"the program {Path(sys.argv[0]).name}")
