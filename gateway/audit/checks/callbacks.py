"""Judges the calls with which HTTP providers bring receipts and replies."""

from collections.abc import Iterator, Mapping

from gateway.audit.findings import Finding
from gateway.audit.wording import count
from gateway.model.config import Config


def check_signatures(config: Config, refused: Mapping[str, int]) -> Iterator[Finding]:
    """`refused` counts, by provider, the calls that had its token and a wrong signature, since its last good one.

    A wrong token is no finding, as any stranger could cause one.
    """
    for name, calls in sorted(refused.items()):
        if calls and name in config.providers:
            summary = f"Provider {name} made {count(calls, 'call')} with a wrong signature, which were refused."
            action = "Check that its password is the account's auth token, and callback_url the address that it calls."
            yield Finding("warning", "providers", summary, action, subject=name)
