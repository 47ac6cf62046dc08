"""Judges providers by what became of the messages that they were given."""

from collections import Counter
from collections.abc import Iterator, Mapping

from gateway.audit.facts import CANARY, Results
from gateway.audit.findings import Finding, ProviderRates, Severity
from gateway.audit.wording import count, span
from gateway.model.config import Config, Provider

MIN_SAMPLE = 20  # fewer messages are counted, but not judged
ERRORS_WARNING, ERRORS_CRITICAL = 0.1, 0.5
DELIVERY_WARNING, DELIVERY_CRITICAL = 0.8, 0.5
RECEIPT_PATIENCE_S = 300

Submits = Mapping[str, tuple[int, int]]  # the counts of submits sent and failed


def submits_between(before: Submits, after: Submits) -> dict[str, tuple[int, int]]:
    """The submits sent and failed between two audits' counters, by provider.

    A node that the first audit did not see is counted from its start.
    """
    sent, failed = Counter[str](), Counter[str]()
    for key, (sent_now, failed_now) in after.items():
        provider, (sent_then, failed_then) = key.partition("/")[2], before.get(key, (0, 0))
        sent[provider] += sent_now - sent_then
        failed[provider] += failed_now - failed_then
    return {provider: (number, min(number, failed[provider])) for provider, number in sent.items()}


def refusals(statuses: Mapping[str, int]) -> tuple[int, int]:
    """How many messages a provider rejected, and how many it answered for in all."""
    return statuses.get("rejected", 0), sum(statuses.values()) - statuses.get("accepted", 0)


def deliveries(results: Results) -> tuple[int, int]:
    """How many messages a provider delivered, and how many are overdue or have any final status but rejected."""
    statuses = results.statuses
    ended = sum(statuses.get(status, 0) for status in ("delivered", "undelivered", "expired", "unknown"))
    return statuses.get("delivered", 0), ended + results.overdue


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 4) if whole else None


def _watched(config: Config) -> list[Provider]:
    return [provider for name, provider in sorted(config.providers.items()) if name != CANARY]


def provider_rates(config: Config, results: Mapping[str, Results], submits: Submits) -> list[ProviderRates]:
    found = []
    for provider in _watched(config):
        own, (sent, failed) = results.get(provider.name, Results({})), submits.get(provider.name, (0, 0))
        statuses = own.statuses
        delivered = None if provider.receipts == "none" else _share(*deliveries(own))
        refused = _share(*refusals(statuses))
        found.append(
            ProviderRates(
                name=provider.name,
                messages=sum(statuses.values()),
                refusal_rate=refused,
                delivery_rate=delivered,
                submit_error_rate=_share(failed, sent),
            )
        )
    return found


def check_providers(config: Config, results: Mapping[str, Results], submits: Submits) -> Iterator[Finding]:
    for provider in _watched(config):
        if provider.enabled:
            found = results.get(provider.name, Results({}))
            yield from _check_errors(provider.name, found, *submits.get(provider.name, (0, 0)))
            if provider.receipts != "none":
                yield from _check_delivery(provider.name, found)


def check_states(config: Config, unmapped: Mapping[str, Mapping[str, int]]) -> Iterator[Finding]:
    """`unmapped` is the nodes' count of receipts by provider and state. A state that is mapped by now is left out."""
    for provider in _watched(config):
        words = Counter({w: n for w, n in unmapped.get(provider.name, {}).items() if w not in provider.receipt_states})
        if words:
            named = ", ".join(f"{word} ({number:,})" for word, number in words.most_common(10))
            summary = (
                f"Provider {provider.name} sent {count(words.total(), 'receipt')} with an unmapped state: {named}."
            )
            action = (
                "Ask what each means, and add it to the provider's receipt_states. Until then such a message waits, "
                "and ends as unknown."
            )
            yield Finding("warning", "providers", summary, action, subject=provider.name)


def _check_errors(name: str, results: Results, sent: int, failed: int) -> Iterator[Finding]:
    refused, answered = refusals(results.statuses)
    if answered >= MIN_SAMPLE and refused / answered >= ERRORS_WARNING:
        severity: Severity = "critical" if refused / answered >= ERRORS_CRITICAL else "warning"
        summary = f"Provider {name} refused {refused / answered:.0%} of its last {answered:,} messages."
        action = "See its reasons with `heliograph messages --status rejected`; check the account's credit and senders."
        yield Finding(severity, "providers", summary, action, subject=name)
    elif sent >= MIN_SAMPLE and failed / sent >= ERRORS_WARNING:
        summary = f"Provider {name} failed {failed / sent:.0%} of {sent:,} submits since the last audit."
        action = "See the statuses in the nodes' heliograph_submit_errors metric. If it throttles, lower its rate."
        yield Finding("warning", "providers", summary, action, subject=name)


def _check_delivery(name: str, results: Results) -> Iterator[Finding]:
    (delivered, due), waiting = deliveries(results), results.statuses.get("sent", 0)
    if due == results.overdue:
        if waiting >= MIN_SAMPLE and results.longest_wait_s > RECEIPT_PATIENCE_S:
            summary = f"No receipt from {name} has matched any of {count(waiting, 'message')} in "
            action = "Check its receipt_ids setting; the onboard_provider DAG learns it from a test message."
            yield Finding("warning", "providers", f"{summary}{span(results.longest_wait_s)}.", action, subject=name)
    elif due >= MIN_SAMPLE and delivered / due < DELIVERY_WARNING:
        severity: Severity = "critical" if delivered / due < DELIVERY_CRITICAL else "warning"
        which = f"messages, and {results.overdue:,} have no receipt" if results.overdue else "finished messages"
        summary = f"Provider {name} delivered {delivered / due:.0%} of its last {due:,} {which}."
        action = "See the errors with `heliograph messages --status undelivered`; prefer another provider meanwhile."
        yield Finding(severity, "providers", summary, action, subject=name)
