"""Reads a table from prefixes to mobile networks, from CSV or a workbook: all of it, or none."""

import re
from decimal import Decimal
from pathlib import Path

from gateway.model.errors import OperatorError
from gateway.model.mobile_networks import network_number
from gateway.model.prices import Prices
from gateway.registry.document import refuse
from gateway.reports.price_cells import read_prefix
from gateway.reports.price_files import networks_in
from gateway.reports.price_headers import Destinations, Reading, chosen_sheets, destinations_in
from gateway.runtime.sheets import Row, Sheet, open_sheets


def read_network_file(path: Path, reading: Reading) -> Prices:
    """By prefix, each network as its `network_number`."""
    sheet, header, where = _find_header(open_sheets(path, reading.encoding), str(path), reading)
    found: dict[str, tuple[str, int]] = {}
    problems = []
    for row in sheet.rows():
        typed = [row.cell(column) for column in (where.prefixes[0], where.network, where.mcc)]
        if row.line <= header.line or row.is_comment or row.is_total:
            continue
        if not any(re.match(r"[+(]*\s*\d", cell) for cell in typed):
            continue
        try:
            prefix, networks = read_prefix(typed[0]), networks_in(row, where)
            if len(networks) != 1:
                raise ValueError("give this prefix one network, by its MCC and MNC, such as 23410")
            earlier, line = found.setdefault(prefix, (networks[0], row.line))
            if earlier != networks[0]:
                raise ValueError(
                    f"prefix {prefix} is in {networks[0]} here and in {earlier} on line {line}; remove one"
                )
        except ValueError as error:
            problems.append(f"{sheet.source}, line {row.line}: {error}.")
    refuse(problems if problems or found else [f"{sheet.source}, line {header.line}: no rows follow the header."])
    return {prefix: Decimal(network_number(network)) for prefix, (network, _) in found.items()}


def _find_header(sheets: list[Sheet], source: str, reading: Reading) -> tuple[Sheet, Row, Destinations]:
    found = {}
    for sheet in chosen_sheets(sheets, source, reading):
        for row in sheet.top:
            where = destinations_in(sheet, row, reading)
            if len(where.prefixes) == 1 and (where.network is not None or None not in (where.mcc, where.mnc)):
                found[sheet.name] = sheet, row, where
                break
    if len(found) > 1:
        raise OperatorError(f"{source}: the table could be the sheet {' or '.join(map(repr, found))}. Give --sheet.")
    if not found:
        raise OperatorError(
            f"{source}, line 1: no header here or below has one column prefix, and MCCMNC or both MCC and MNC. "
            "Add one, or name the file's own with --prefix-column and --network-column."
        )
    return found.popitem()[1]
