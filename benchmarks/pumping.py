"""What the pumping watch catches and what it mistakes, on generated traffic.

The observer, Spark's summing and the watch are the product's. The traffic is invented, and so are its labels: the
figures say how the rules treat each kind of traffic, and not how often each kind occurs.
"""

import itertools
import os
import random
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.table import row
from gateway.model.config import Config, Customer
from gateway.model.quality import SLOT_MS
from gateway.tracking.observing import Observer
from spark_apps.quality.pumping import PumpingWatch

CUSTOMERS = 30  # for each kind of traffic
_DAY_MS = 86_400_000
_START_MS = 1_800_000_000_000
_SECONDS = 300
_HOME = "44740"
_ABROAD = [str(code) for code in (33, 34, 49, 31, 32, 41, 43, 45, 46, 48, 351, 353, 30, 36, 40, 420, 90, 91, 81, 55)]
_FAR = [str(code) for code in (992, 996, 998, 994, 880, 92, 94, 95, 62, 234, 233, 221, 249, 252, 261, 967, 964, 963)]


def _scattered(chance, *starts, weights=None):
    while True:
        start = chance.choices(starts, weights)[0]
        yield start + str(chance.randrange(10**11, 10**12))[len(start) :]


def _ascending(chance, density):
    """A sorted list that has this share of the numbers of its range."""
    number = int(_HOME) * 10**7 + chance.randrange(10**6)
    while True:
        number += 1 + int(chance.expovariate(density / (1 - density)) if density < 1 else 0)
        yield str(number)


def _in_block(chance, size, count=None):
    first = int(_HOME) * 10**7 + size * chance.randrange(10**7 // size)
    drawn = chance.sample(range(size), count) if count else (chance.randrange(size) for _ in itertools.count())
    return (str(first + offset) for offset in drawn)


def _worldwide(chance):
    countries = _ABROAD + _FAR
    return _scattered(chance, *countries, weights=[1 / rank**1.5 for rank in range(1, len(countries) + 1)])


# title -> whether it is fraud, its lowest and highest rate, its most messages, and its numbers
KINDS = {
    "a campaign at home": (False, 50, 1000, 10_000, lambda c: _scattered(c, _HOME)),
    "a sorted campaign to 1% of a range": (False, 50, 1000, 10_000, lambda c: _ascending(c, 0.01)),
    "a sorted campaign to 5% of a range": (False, 50, 1000, 10_000, lambda c: _ascending(c, 0.05)),
    "a sorted campaign to 15% of a range": (False, 50, 1000, 10_000, lambda c: _ascending(c, 0.15)),
    "passwords worldwide, at up to ten times the usual rate": (False, 2, 20, 6000, _worldwide),
    "a few travellers in new countries": (False, 0.02, 0.2, 60, lambda c: _scattered(c, *_ABROAD)),
    "a first campaign abroad, announced": (False, 5, 100, 2000, lambda c: _scattered(c, "33")),
    "a first campaign abroad, unannounced": (False, 5, 100, 2000, lambda c: _scattered(c, "33")),
    "a notice to 300 staff in a block of 1,000 numbers": (False, 5, 100, 300, lambda c: _in_block(c, 1000, 300)),
    "a new country": (True, 2, 100, 3000, lambda c: _scattered(c, c.choice(_FAR))),
    "18 new countries at once": (True, 3, 100, 3000, lambda c: _scattered(c, *_FAR)),
    "consecutive numbers at home": (True, 2, 100, 3000, lambda c: _ascending(c, 1)),
    "random numbers in a block of 1,000 at home": (True, 2, 100, 3000, lambda c: _in_block(c, 1000)),
    "a new country, slowly": (True, 0.1, 1, 300, lambda c: _scattered(c, c.choice(_FAR))),
    "scattered numbers at home": (True, 2, 100, 3000, lambda c: _scattered(c, _HOME)),
}


def _messages(name, numbers, start_ms, rate, most, chance):
    """As rows of the table `messages`, with Poisson arrivals."""
    at = start_ms
    for number in itertools.islice(numbers, most):
        if (at := at + 1000 * chance.expovariate(rate)) > start_ms + 1000 * _SECONDS:
            return
        yield "", False, name, "", number, int(at), 1, None


def _generate(file):
    """Each customer has five minutes of its usual traffic on each of three days. The last also has its event."""
    customers = {}
    for (index, (title, (_, slowest, fastest, most, numbers))), n in itertools.product(
        enumerate(KINDS.items()), range(CUSTOMERS)
    ):
        name, observer = f"k{index}-{n}", Observer()
        chance, is_worldwide = random.Random(name), numbers is _worldwide
        announced = ["FR"] * title.endswith(", announced")
        customers[name] = Customer(name=name, password="x", usual_countries=announced)
        usual, usual_rate = (
            (_worldwide(chance), 2) if is_worldwide else (_scattered(chance, _HOME), chance.uniform(0.2, 2))
        )
        for day in (-2, -1, 0):
            observer.accepted(_messages(name, usual, _START_MS + day * _DAY_MS, usual_rate, 1000, chance))
        rate = slowest * (fastest / slowest) ** chance.random()
        observer.accepted(_messages(name, numbers(chance), _START_MS, rate, most, chance))
        file.write(observer.record() + b"\n")
    return Config(customers=customers)


def measure_pumping():
    from pyspark.sql import SparkSession

    from spark_apps.quality.summing import summed

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "observations")).open("wb") as file:
            config = _generate(file)
        with SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate() as spark:
            sums = sorted(summed(spark.read.text(str(path))), key=lambda one: one.slot)
    watch, alarmed_s = PumpingWatch(), {}
    watch.configure(config)
    for slot, rows in itertools.groupby(sums, lambda one: one.slot):
        watch.add(rows)
        for alarm in watch.judge(now := slot + 2 * SLOT_MS):  # the batch after the slot's end, at the latest
            alarmed_s.setdefault(alarm.customer, (now - _START_MS) / 1000)
    for index, (title, (is_fraud, slowest, fastest, _, _)) in enumerate(KINDS.items()):
        delays = [after_s for name, after_s in alarmed_s.items() if name.startswith(f"k{index}-")]
        result = f"{len(delays)} false alarms in {CUSTOMERS}"
        if is_fraud:
            result = (
                f"{len(delays)} of {CUSTOMERS} caught, {sum(0 < after_s <= 60 for after_s in delays)} within a minute"
            )
            result += f"; median {median(delays):.0f} s" if delays else ""
        row(f"Generated, {'fraud' if is_fraud else 'honest'}: {title}, {slowest:g} to {fastest:,g}/s", result)
