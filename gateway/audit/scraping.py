"""Reads Prometheus counters from the brokers' JMX exporters and from the nodes."""

import http.client
import re
import urllib.request
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from gateway.audit.addresses import reach
from gateway.audit.facts import Scrape
from gateway.cluster.signals import Heartbeat
from gateway.runtime.clock import monotonic

_TIMEOUT_S = 8
_MAX_BYTES = 32_000_000
_UNREADABLE = (OSError, http.client.HTTPException, ValueError)
# The embedded broker's names, and those that the exporter's usual Kafka rules give.
_TRAFFIC = re.compile(r"kafka_(?:topic|broker|server_brokertopicmetrics)_(messagesin|bytesin|bytesout)_total")
_FIELDS = {"messagesin": "messages_in", "bytesin": "bytes_in", "bytesout": "bytes_out"}
# These addresses are inside the deployment, where a proxy for the internet cannot reach.
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _samples(url: str, prefix: str) -> list[Sample]:
    with _direct.open(url, timeout=_TIMEOUT_S) as response:
        lines = response.read(_MAX_BYTES).decode(errors="replace").splitlines()
    ours = "\n".join(line for line in lines if line.startswith(prefix))
    return [sample for family in text_string_to_metric_families(ours) for sample in family.samples]


def _scrape_exporter(url: str) -> Scrape:
    try:
        samples = _samples(url, "kafka_")
    except _UNREADABLE as error:
        return Scrape(url, monotonic(), {}, str(getattr(error, "reason", error)))
    totals = {
        (sample.labels.get("topic", ""), _FIELDS[match[1]]): sample.value
        for sample in samples
        if (match := _TRAFFIC.fullmatch(sample.name.lower()))
    }
    return Scrape(url, monotonic(), totals, "" if totals else "it has no BrokerTopicMetrics counters")


def scrape_exporters(urls: Sequence[str]) -> list[Scrape]:
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(_scrape_exporter, urls))


def _node_samples(beat: Heartbeat, prefix: str) -> list[Sample]:
    """None from a node that does not answer."""
    address = reach(beat.about.operators or beat.about.http, beat.about.host)
    try:
        return _samples(f"http://{address}/metrics", prefix) if address else []
    except _UNREADABLE:
        return []


def unmapped_states(nodes: Sequence[Heartbeat]) -> dict[str, Counter[str]]:
    """By provider and state: the receipts that nothing mapped, since each node started."""
    counts: dict[str, Counter[str]] = {}
    with ThreadPoolExecutor(8) as pool:
        for samples in pool.map(lambda beat: _node_samples(beat, "heliograph_unmapped_states_total"), nodes):
            for sample in samples:
                counts.setdefault(sample.labels["provider"], Counter())[sample.labels["state"]] += int(sample.value)
    return counts


def bad_signatures(nodes: Sequence[Heartbeat]) -> Counter[str]:
    """By provider: its wrongly signed calls since each node's last good one."""
    counts = Counter[str]()
    with ThreadPoolExecutor(8) as pool:
        for samples in pool.map(lambda beat: _node_samples(beat, "heliograph_bad_signatures"), nodes):
            counts.update({sample.labels["provider"]: int(sample.value) for sample in samples})
    return counts


def opt_out_offsets(nodes: Sequence[Heartbeat]) -> dict[str, int]:
    """By node: how far it has read the topic `opt-outs`."""
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda beat: _node_samples(beat, "heliograph_opt_outs_offset"), nodes)
        return {beat.node: int(sample.value) for beat, samples in zip(nodes, found, strict=True) for sample in samples}


def _node_submits(beat: Heartbeat) -> dict[str, tuple[int, int]]:
    totals = Counter[tuple[str, str]]()
    for sample in _node_samples(beat, "heliograph_submit"):
        totals[sample.labels.get("provider", ""), sample.name] += int(sample.value)
    return {
        f"{beat.instance}/{provider}": (sent, totals[provider, "heliograph_submit_errors_total"])
        for (provider, name), sent in totals.items()
        if name == "heliograph_submits_total"
    }


def submit_counts(nodes: Sequence[Heartbeat]) -> dict[str, tuple[int, int]]:
    """The submit counters of the nodes that answer, keyed as in `Counters.submits`.

    A failed submit counts even if a retry or failover saved its message.
    """
    with ThreadPoolExecutor(8) as pool:
        return {key: counts for found in pool.map(_node_submits, nodes) for key, counts in found.items()}
