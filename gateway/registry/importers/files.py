"""Reads the files that an importer is given."""

from pathlib import Path
from typing import Final

from gateway.model.errors import OperatorError

MAX_BYTES: Final = 16 * 2**20  # of one import, with all that it includes


def read_text(path: Path, most: int = MAX_BYTES) -> str:
    """Raises OperatorError. A byte that is not UTF-8 becomes U+FFFD, so that a comment in Latin-1 does no harm."""
    try:
        with path.open("rb") as file:
            data = file.read(most + 1)
    except OSError as error:
        raise OperatorError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > most:
        raise OperatorError(f"{path} is too large: an import reads at most {MAX_BYTES // 2**20} MiB in all.")
    if b"\0" in data:
        raise OperatorError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return data.decode("utf-8-sig", errors="replace")
