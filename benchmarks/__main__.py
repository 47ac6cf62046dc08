"""`make bench`: Kannel and Heliograph in turn, with the same generator and the same simulated provider."""

import argparse
import gc
import resource
import signal
import tempfile
from itertools import pairwise
from pathlib import Path

import uvloop

from benchmarks.chart import draw
from benchmarks.measures import Bench
from benchmarks.rivals import Heliograph
from benchmarks.size import CUSTOMER_COUNTS
from tests.integration.platform import Platform

# In the order in which they run, by the platform that they need.
STAGES = (
    (None, ("ceiling", "kannel")),
    ({}, ("smpp", "receipts", "http", "batches", "parts", "cpu", "latency", "limits", "priority", "backlog")),
    ({}, ("overload",)),
    ({}, ("credit",)),
    ({}, ("opt_outs",)),
    ({"nodes": 3}, ("scale",)),
    ({"nodes": 3, "callback_networks": "127.0.0.0/8"}, ("size",)),
    ({"airflow": True}, ("idle",)),
    (None, ("outage", "pumping")),
    (None, ("invoices",)),
)
NAMES = [name for _, names in STAGES for name in names]


async def main(arguments):
    bench = Bench(arguments.messages, arguments.runs, arguments.customers)
    print("| Measure | Result | Target | |\n|---|---|---|---|", flush=True)
    for shape, names in STAGES:
        chosen = [name for name in names if name in (arguments.measures or NAMES)]
        with tempfile.TemporaryDirectory(prefix="heliograph-bench-") as home:
            platform = Platform(home, **shape) if chosen and shape is not None else None
            try:
                if platform:
                    platform.up()
                    bench.ours = Heliograph(platform)
                for name in chosen:
                    await getattr(bench, name)()
            finally:
                if platform:
                    platform.down()
    if arguments.chart:
        arguments.chart.write_text(draw(bench.rates))


parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(NAMES))
parser.add_argument("--messages", type=int, default=100_000, help="in each run")
parser.add_argument("--runs", type=int, default=3)
parser.add_argument("--customers", type=int, nargs="+", default=CUSTOMER_COUNTS, help="the steps of the measure size")
parser.add_argument("--chart", type=Path, help="write the rates to this SVG file")
given = parser.parse_args()
if unknown := set(given.measures) - set(NAMES):
    parser.error(f"there is no measure {min(unknown)}; choose from {', '.join(NAMES)}")
if min(given.customers) < 2 or any(b - a < 3 for a, b in pairwise(given.customers)):
    parser.error("--customers takes rising counts from 2 up, at least 3 apart")
_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the platform is stopped then too
gc.set_threshold(200_000)
uvloop.run(main(given))
