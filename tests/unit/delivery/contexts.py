"""What a callback style is given, for tests that call one directly."""

from gateway.delivery.calls import Context
from tests.unit.builders import customer


def context(**given):
    usual = {"customer": customer(), "url": "https://app.example/sms", "secret": "secret", "now_s": 0, "options": ""}
    return Context(**usual | {"decrypt": str} | given)
