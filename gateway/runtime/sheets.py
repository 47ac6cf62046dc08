"""Opens a table as people save it, CSV or a workbook, and finds its header among titles and notes."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from datetime import date, time
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from python_calamine import CalamineError, CalamineWorkbook

from gateway.model.errors import OperatorError

MAX_FILE_BYTES = 100 * 2**20
MAX_UNPACKED_BYTES = 500 * 2**20  # of a workbook
SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # rows

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx, xlsb and ods; xls
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|#+)")
_TOTAL = re.compile(r"((grand |sub[ -]?)?totals?|sum|average):?", re.IGNORECASE)


class Row(NamedTuple):
    """One row of a table, with the line on which it begins."""

    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    @property
    def is_comment(self) -> bool:
        """Whether it begins with #, other than as a spreadsheet's error such as #N/A."""
        return self.cell(0).startswith("#") and not _SPREADSHEET_ERROR.fullmatch(self.cells[0])

    @property
    def is_total(self) -> bool:
        """Whether its first filled cell is only a word such as Total. A spreadsheet adds up even prefixes and ids."""
        return bool(_TOTAL.fullmatch(next(filter(None, self.cells), "")))


class Sheet(NamedTuple):
    """One way to read a file as rows: a workbook's sheet, or CSV with one of the separators."""

    source: str  # for messages
    name: str  # empty for CSV
    separator: str  # empty for a workbook
    top: list[Row]  # where the header is sought
    rows: Callable[[], Iterator[Row]]


def open_sheets(path: Path, encoding: str) -> list[Sheet]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise OperatorError(f"{path} cannot be read: {error.strerror}.") from None
    return read_sheets(data, str(path), encoding)


def read_sheets(data: bytes, source: str, encoding: str) -> list[Sheet]:
    if len(data) > MAX_FILE_BYTES:
        raise OperatorError(
            f"{source} is larger than {MAX_FILE_BYTES // 2**20} MiB. Remove the columns that it can spare."
        )
    if data.startswith(_WORKBOOK_SIGNATURES):
        return _workbook_sheets(data, source)
    try:
        # Little but digits and codes is read, so a name in another encoding seldom does harm.
        return csv_sheets(data.decode(encoding, errors="replace"), source)
    except (LookupError, UnicodeError):
        raise OperatorError(f"{source} cannot be read as {encoding}. Give another --encoding.") from None


def csv_sheets(text: str, source: str) -> list[Sheet]:
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise OperatorError(
            f"{source}, line {line}: a zero byte, so this is not UTF-8 text. "
            "Save it as CSV in UTF-8, or give --encoding, such as utf-16."
        )
    text = text.removeprefix("\ufeff")
    return [
        Sheet(
            source=source,
            name="",
            separator=separator,
            top=list(islice(_csv_rows(text[:100_000], separator, source), HEADER_WITHIN)),
            rows=partial(_csv_rows, text, separator, source),
        )
        for separator in SEPARATORS
    ]


def _csv_rows(text: str, separator: str, source: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield Row(line, [tidy(cell) for cell in cells])
            line = reader.line_num + 1
    except csv.Error:
        raise OperatorError(f"{source}, line {line}: a cell never ends; look for a lone quotation mark.") from None


def _workbook_sheets(data: bytes, source: str) -> list[Sheet]:
    try:
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as packed:
                if sum(entry.file_size for entry in packed.infolist()) > MAX_UNPACKED_BYTES:
                    raise OperatorError(f"{source} unpacks to over {MAX_UNPACKED_BYTES // 2**20} MiB. Save it as CSV.")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        tables = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise OperatorError(f"{source} is not a workbook that can be read ({error}). Save it as CSV.") from None

    def rows(name: str) -> Iterator[Row]:
        return (Row(line, [_as_text(value) for value in cells]) for line, cells in enumerate(tables[name], 1))

    return [
        Sheet(
            source=f"{source}, sheet {name!r}",
            name=name,
            separator="",
            top=list(islice(rows(name), HEADER_WITHIN)),
            rows=partial(rows, name),
        )
        for name in tables
    ]


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # as a spreadsheet shows it, without the noise of binary fractions
    return value.isoformat() if isinstance(value, date | time) else tidy(str(value))


def tidy(cell: str) -> str:
    """The cell without padding, invisible marks, or the quoting that keeps a spreadsheet from reading a number."""
    if not cell.isascii():
        cell = "".join(ch for ch in unicodedata.normalize("NFKC", cell) if unicodedata.category(ch) != "Cf")
    cell = cell.strip()
    quoted = re.fullmatch(r'=?"(.*)"|\'(.*?)\'?', cell)
    return (quoted[1] or quoted[2] or "").strip() if quoted else cell


def words(heading: str) -> str:
    """The form in which headings are compared: `PriceSubmit` and `price_submit` are `price submit`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", heading).casefold()))


def columns(header: Row, *patterns: str) -> list[int]:
    """The columns whose heading's `words` fit the first of the patterns that any fits."""
    headings = [words(cell) if len(cell) < 80 else "" for cell in header.cells]
    for pattern in patterns:
        if found := [column for column, heading in enumerate(headings) if re.fullmatch(pattern, heading)]:
            return found
    return []
