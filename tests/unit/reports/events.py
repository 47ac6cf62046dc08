"""Events with few words."""

from gateway.model.records import Ended, MessageSummary, Reported, Submitted


def submitted(message, key=None, segment=0, segments=1, provider="acme", after=10, decisive=-1):
    key = key or f"{message.id}.{segment}"
    at = message.accepted_at + after
    return Submitted(MessageSummary.of(message), at, provider, provider, key, key, segment, segments, decisive)


def receipt(submit, status="delivered", error="", after=100):
    return Reported(submit.at + after, submit.account, submit.key, status, error, f"stat:{status}")


def ended(message, status="rejected", error="provider_refused", provider="acme", after=10):
    return Ended(MessageSummary.of(message), message.accepted_at + after, status, error, "", provider)
