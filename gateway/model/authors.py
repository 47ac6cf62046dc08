"""Who did something, as it is recorded."""

from typing import NamedTuple


class Author(NamedTuple):
    """A person or program that makes a change, and the way by which the change came."""

    who: str  # user@host, a login of Airflow, or what HELIOGRAPH_AUTHOR says
    way: str  # a command without its arguments, which may hold a secret; or a DAG and its run
