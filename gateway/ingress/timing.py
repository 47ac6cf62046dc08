"""Admission's rules about when a message is sent. No I/O, no clock."""

from gateway.model.config import Config, Customer
from gateway.model.quiet_hours import end_of_quiet
from gateway.model.records import MAX_AHEAD_MS, Message


def settle_time(customer: Customer, message: Message, config: Config) -> str:
    """Sets `scheduled_at` to when the message may be sent, or 0 for now. Returns why it cannot be, if it cannot."""
    now_ms = message.accepted_at
    start = max(now_ms, message.scheduled_at)
    if start > now_ms + MAX_AHEAD_MS:
        return f"it is more than {MAX_AHEAD_MS // 86_400_000} days ahead"
    if start > now_ms and message.over_http and config.format < 2:  # over SMPP it is then left to the provider
        return "messages can be scheduled once the cluster's upgrade is complete"
    if customer.quiet_hours and message.traffic_class == "bulk":
        start = end_of_quiet(
            customer.quiet_hours, message.destination, customer.country, start, message.destination_ton
        )
        if message.explicit_validity:
            start = min(start, message.expires_at)  # it then expires unsent, and its customer hears so at that time
    message.scheduled_at = start if start > now_ms else 0
    return ""
