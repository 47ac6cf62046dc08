"""Judges the canary's result."""

from collections.abc import Collection, Iterator

from gateway.audit.facts import CanaryResult, Cluster
from gateway.audit.findings import Finding
from gateway.audit.wording import count, some

SLOW_S, SLOW_MULTIPART_S = 5, 15

_TRACE = "See where it stopped with `heliograph messages --customer heliograph-canary`."


def timings(result: CanaryResult) -> dict[str, int]:
    slowest = max(filter(None, result.arrivals.values()), default=None)
    seconds = {"short": slowest, "multipart": result.multipart_s, "receipts": result.receipts_s}
    return {name: round(1000 * value) for name, value in seconds.items() if value is not None}


def departed(earlier: Cluster, later: Cluster) -> set[str]:
    """The nodes that drained or died during the audit.

    They may refuse the canary. That is no finding here, because the nodes check reports them.
    """
    stayed = {beat.instance for beat in later.nodes if beat.phase == "ready"}
    return {beat.node for beat in earlier.nodes if beat.instance not in stayed}


def check_canary(result: CanaryResult, excused: Collection[str] = ()) -> Iterator[Finding]:
    if result.skipped:
        action = "Mend that, check the HELIOGRAPH_CANARY_* settings, or set HELIOGRAPH_CANARY=false."
        yield Finding("warning", "canary", f"The canary was not sent: {result.skipped.rstrip('.')}.", action)
        return
    for node in sorted(result.turned_away.keys() - excused):
        why = result.turned_away[node]
        action = "Read its log. If customers do get in, set HELIOGRAPH_CANARY_GATEWAY to the address that they use."
        yield Finding("critical", "canary", f"{node} did not take the canary: {why}.", action, subject=node)
    if not result.bound:
        summary = f"No node bound to the canary's provider at {result.address}."
        action = "Check that nodes reach that address (HELIOGRAPH_CANARY_ADDRESS), and that they bind to others."
        yield Finding("critical", "canary", summary, action)
    yield from _check_arrivals(result)


def _check_arrivals(result: CanaryResult) -> Iterator[Finding]:
    if lost := [node for node, took_s in result.arrivals.items() if took_s is None]:
        yield Finding("critical", "canary", f"The canary sent through {some(lost)} did not arrive.", _TRACE)
    elif (slowest_s := max(filter(None, result.arrivals.values()), default=0)) > SLOW_S:
        yield Finding("warning", "canary", f"The canary took {slowest_s:.1f} s.", "Look at the router's lag.")
    if result.multipart_sent and result.multipart_s is None:
        action = "If the short one did, read the Spark driver's log."
        yield Finding("critical", "canary", "The multipart canary did not arrive whole.", action)
    elif (result.multipart_s or 0) > SLOW_MULTIPART_S:
        summary = f"The multipart canary took {result.multipart_s:.1f} s."
        yield Finding("warning", "canary", summary, "Look at assembly's lag, and at the load on Spark's host.")
    if result.repeated:
        summary = f"The canary's provider got {count(result.repeated, 'duplicate')}."
        yield Finding("warning", "canary", summary, "Expected only if a node or a link died meanwhile; read the logs.")
    if result.receipts_awaited and result.receipts_s is None:
        summary = "The canary arrived, but its receipts did not come back."
        yield Finding("warning", "canary", summary, "Look at the tracker's lag, and at the database.")
