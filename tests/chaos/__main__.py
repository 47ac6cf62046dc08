"""`make chaos`: every fault, or those that are named, and the table of what each cost."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import uvloop

from tests.chaos import capacity, neighbour, restore, shift, stopping  # noqa: F401 (they add their faults to FAULTS)
from tests.chaos.faults import FAULTS
from tests.chaos.run import ROUND_TRIP_FAULTS, running
from tests.integration.platform import cancel_on_sigterm

_WARMING_S = 120
HEADINGS = (
    "Fault", "Acknowledged", "Lost", "Invented or corrupted", "Most duplicates on a connection", "Indeterminate",
    "Peak binds in use", "Longest gap", "Longest wait", "Result",
)  # fmt: skip


def row(outcome):
    v = outcome.verdict
    result = "; ".join([*(outcome.broken + outcome.missed or ["met"]), *outcome.notes])
    cells = (
        outcome.fault.title, f"{v.acknowledged:,}", v.lost, v.invented + v.corrupted,
        max(v.duplicates.values(), default=0), v.indeterminate, max(v.peak_binds.values()),
        f"{outcome.gap_s:.1f} s", f"{v.longest_wait_s:.1f} s", result,
    )  # fmt: skip
    return "| " + " | ".join(map(str, cells)) + " |"


async def main(faults, mutation):
    """Prints a table and the totals for each cluster as it ends, so that an interrupted run keeps what it found."""
    cancel_on_sigterm()
    failed = False
    for cluster in dict.fromkeys(fault.cluster for fault in faults):
        print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|", flush=True)
        home = Path(tempfile.mkdtemp(prefix="heliograph-chaos-"))
        async with running(home, cluster, _WARMING_S) as run:
            outcomes = []
            for fault in sorted((one for one in faults if one.cluster == cluster), key=lambda one: one.runs_last):
                outcomes.append(await run.suffer(fault, mutation))
                print(row(outcomes[-1]), flush=True)
            counts = await run.round_trip()
            differences = await run.report_differences()
        print(f"\nWith {cluster.title}: {', '.join(f'{count:,} {name}' for name, count in counts.items())}.")
        print(f"The prepaid customer: {', '.join(f'{n:,} {name}' for name, n in run.traffic.payer.totals.items())}.")
        print(f"The report: {'; '.join(differences) or 'equal to what the customer and the providers counted'}.")
        if differences or any(map(counts.get, ROUND_TRIP_FAULTS)) or any(o.broken or o.missed for o in outcomes):
            failed = True
            print(f"The logs of this failed run are in {home}.")
        else:
            shutil.rmtree(home)
        print(flush=True)
    return failed


parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("faults", nargs="*", metavar="FAULT", help=", ".join(FAULTS))
parser.add_argument("--mutant", choices=["no-fence", "ack-before-store"], help="remove this rule from one node")
arguments = parser.parse_args()
if unknown := set(arguments.faults) - FAULTS.keys():
    parser.error(f"there is no fault {min(unknown)}; choose from {', '.join(FAULTS)}")
sys.exit(uvloop.run(main([FAULTS[name] for name in arguments.faults or FAULTS], arguments.mutant)))
