"""How the batch jobs hand groups of sorted rows from Spark to plain Python."""

from collections.abc import Iterator
from typing import Any, TypeVar

import pyarrow as pa
from msgspec import Struct
from pyspark.sql import Column
from pyspark.sql import functions as f

_R = TypeVar("_R", bound=Struct)


def grouped(name: str) -> tuple[Column, Column]:
    """A sort key that groups equal values of a column.

    Spark sorts quickly only if the first eight bytes tell rows apart. Ids and keys all begin alike, so a hash goes
    first.
    """
    return f.xxhash64(name), f.col(name)


def rows_of(kind: type[_R], batch: pa.RecordBatch) -> Iterator[_R]:
    """A null becomes 0, false or the empty string."""
    return map(kind, *(_values(batch[name]) for name in kind.__struct_fields__))


def _values(column: pa.Array) -> Any:
    nothing = 0 if pa.types.is_integer(column.type) else False if pa.types.is_boolean(column.type) else ""
    return column.fill_null(nothing).to_numpy(zero_copy_only=False).tolist()
