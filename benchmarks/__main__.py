"""`make bench`: Kannel and Heliograph in turn, with the same generator and the same simulated provider."""

import argparse
import contextlib
import gc
import resource
import tempfile
from itertools import pairwise
from pathlib import Path

import uvloop

from benchmarks.chart import draw
from benchmarks.measures import Bench
from benchmarks.rivals import Heliograph
from benchmarks.rounds import WAYS
from benchmarks.size import CUSTOMER_COUNTS
from tests.integration.platform import Platform, cancel_on_sigterm, free_base_port
from tests.integration.postgres import Postgres

_CALLS_LOOPBACK = {"callback_networks": "127.0.0.0/8"}
# In the order in which they run, by the platform that they need.
STAGES = (
    (None, ("ceiling",)),
    (_CALLS_LOOPBACK, ("peak", "parts", "cpu", "latency", "limits", "priority", "backlog")),
    ({}, ("memory", "disk")),
    ({}, ("sustained",)),
    ({"postgresql": True}, ("postgresql",)),
    (None, ("release",)),
    ({}, ("overload",)),
    ({}, ("credit",)),
    ({}, ("opt_outs",)),
    ({"nodes": 3}, ("scale",)),
    ({"nodes": 3} | _CALLS_LOOPBACK, ("size",)),
    ({"airflow": True}, ("idle",)),
    (None, ("outage", "pumping")),
    (None, ("invoices",)),
)
NAMES = [name for _, names in STAGES for name in names]


@contextlib.contextmanager
def running_platform(postgresql=False, **shape):
    with tempfile.TemporaryDirectory(prefix="heliograph-bench-") as home, contextlib.ExitStack() as stack:
        if postgresql:
            shape["database_url"] = stack.enter_context(Postgres(free_base_port())).url
        platform = Platform(home, **shape)
        stack.callback(platform.down)
        platform.up()
        yield platform


async def main(arguments):
    cancel_on_sigterm()
    bench = Bench(arguments.messages, arguments.runs, arguments.customers, arguments.ways, arguments.seconds)
    print("| Measure | Result | Target | |\n|---|---|---|---|", flush=True)
    for shape, names in STAGES:
        chosen = [name for name in names if name in (arguments.measures or NAMES)]
        with running_platform(**shape) if chosen and shape is not None else contextlib.nullcontext() as platform:
            bench.ours = platform and Heliograph(platform)
            for name in chosen:
                await getattr(bench, name)()
    if arguments.chart:
        arguments.chart.write_text(draw(bench.rates))


parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(NAMES))
parser.add_argument("--messages", type=int, default=100_000, help="in each run; half as many in a round")
parser.add_argument("--runs", type=int, default=3, help="and rounds")
parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS), help="those of the measure peak")
parser.add_argument("--seconds", type=float, default=600, help="for which a sustained rate must hold")
parser.add_argument("--customers", type=int, nargs="+", default=CUSTOMER_COUNTS, help="the steps of the measure size")
parser.add_argument("--chart", type=Path, help="write the rates to this SVG file")
given = parser.parse_args()
if unknown := set(given.measures) - set(NAMES):
    parser.error(f"there is no measure {min(unknown)}; choose from {', '.join(NAMES)}")
if min(given.customers) < 2 or any(b - a < 3 for a, b in pairwise(given.customers)):
    parser.error("--customers takes rising counts from 2 up, at least 3 apart")
_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
gc.set_threshold(200_000)
uvloop.run(main(given))
