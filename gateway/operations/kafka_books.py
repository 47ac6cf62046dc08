"""The part of a backup that only Kafka has, and that cannot be made again: opt-outs and balances."""

import csv
import gzip
from itertools import islice
from pathlib import Path
from typing import Final

from gateway.kafka.blocking import Kafka
from gateway.model.money import format_amount
from gateway.operations.credit import Accounts
from gateway.registry.store import published_config

# Version 1: a line for each opt-out, with its key on `opt-outs`, a space, and its record in hexadecimal.
OPT_OUTS: Final = "opt-outs-1.gz"
BALANCES: Final = "balances.csv"
_A_WRITE: Final = 20_000  # records, which is well within what a producer may hold


def copy_books(kafka: Kafka, folder: Path) -> None:
    with gzip.open(folder / OPT_OUTS, "wb", compresslevel=1) as file:
        listed = kafka.read_compacted(kafka.topics.opt_outs)
        file.writelines(b"%b %b\n" % (key, value.hex().encode()) for key, value in listed.items())
    config = published_config(kafka)
    accounts = Accounts.read(kafka, config)
    with (folder / BALANCES).open("w", encoding="utf-8", newline="") as sheet:
        writer = csv.writer(sheet)
        writer.writerow(("customer", "currency", "balance"))
        for name in sorted(config.customers):
            purses = accounts.of(name).purses.items()
            writer.writerows((name, currency, format_amount(purse.balance)) for currency, purse in purses)


def restore_opt_outs(kafka: Kafka, folder: Path) -> int:
    """Adds those that the cluster lacks, and returns how many. It can be repeated, and takes nobody off a list."""
    topic, added = kafka.topics.opt_outs, 0
    present = kafka.read_compacted(topic).keys()
    with gzip.open(folder / OPT_OUTS, "rb") as file:
        pairs = (line.rstrip().rpartition(b" ")[::2] for line in file)
        missing = ((topic, 0, bytes.fromhex(value.decode()), key) for key, value in pairs if key not in present)
        while batch := list(islice(missing, _A_WRITE)):
            kafka.write(batch)
            added += len(batch)
    return added
