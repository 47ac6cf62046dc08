"""What a message with `Reporting` is told, and how Kannel's dlr-url spells it."""

from urllib.parse import parse_qsl, urlsplit

import pytest

from gateway.delivery.kannel_reports import Echo, kannel_call
from gateway.model.records import (
    DELIVERED,
    FAILED,
    NOT_TAKEN,
    PENDING,
    TAKEN,
    UNREPORTED,
    Ended,
    MessageSummary,
    Reported,
    Reporting,
    Submitted,
)
from gateway.tracking.correlation import Correlator, told_key
from tests.unit.builders import HOUR_MS, NOW_MS, message
from tests.unit.delivery.contexts import context
from tests.unit.tracking.ledger import Ledger


def summary(stages=DELIVERED | FAILED | PENDING | TAKEN | NOT_TAKEN, **echo):
    return MessageSummary.of(message(reporting=Reporting(stages=stages, echo=Echo(**echo))))


def taken(of, segment=0, segments=1):
    return Submitted(of, NOW_MS, "acme", "acme", f"A{segment}", f"A{segment}", segment, segments, -1)


def reported(status, word="DELIVRD", segment=0, text=""):
    return Reported(NOW_MS, "acme", f"A{segment}", status, "", f"stat:{word} err:013", text=text)


def told(*events, **options):
    return [item.receipt for item in Ledger(*events, **{"with_intermediate": True} | options).receipts]


def stages(*events, **options):
    return [receipt.report.stage for receipt in told(*events, **options)]


def query(receipt, pattern="d=%d&A=%A"):
    call = kannel_call(receipt, context(url=f"https://app.example/?{pattern}"))
    return dict(parse_qsl(urlsplit(call.url).query))


def test_each_stage_is_told_once_and_in_order_however_events_repeat_or_overtake():
    one, two = taken(summary(), 0, 2), taken(summary(), 1, 2)
    pending, first, second = reported(None), reported("delivered"), reported("delivered", segment=1)
    assert stages(one) == []
    assert stages(one, two, two, pending, pending, first, second, second, one) == [TAKEN, PENDING, DELIVERED]
    assert stages(second, one, first, two) == [TAKEN, DELIVERED]
    assert {(r.report.provider, r.report.provider_id) for r in told(two, one, second, first)} == {("acme", "A0")}


@pytest.mark.parametrize(("asked", "expected"), [(TAKEN, [TAKEN]), (FAILED, [FAILED]), (DELIVERED | NOT_TAKEN, [])])
def test_only_the_stages_that_were_asked_for_are_told(asked, expected):
    assert stages(taken(summary(asked)), reported(None), reported("undelivered")) == expected


def test_an_outcome_that_nobody_reported_is_not_told_as_a_failure():
    assert stages(Ended(summary(), NOW_MS, "unknown", "no_answer")) == []
    assert stages(Ended(summary(UNREPORTED), NOW_MS, "unknown", "no_answer")) == [UNREPORTED]


def test_nothing_is_told_early_while_older_nodes_run_or_again_after_a_restore():
    events = taken(summary()), reported("delivered")
    [final] = told(*events, with_intermediate=False)
    assert told(*events, told={told_key("m1", NOW_MS): final}) == []


def test_an_ordinary_message_keeps_and_carries_nothing_more():
    correlator = Correlator({}, HOUR_MS, with_intermediate=True)
    correlator.apply(taken(MessageSummary.of(message(receipt=1))), 0)
    assert (correlator.receipts, correlator.histories["m1"].provider_id) == ([], "")


def test_a_receipts_text_is_the_providers_own_or_else_the_conventional_one():
    rebuilt = "id:A0 sub:001 dlvrd:000 submit date:2601011200 done date:2601011200 stat:EXPIRED err:013 text:"
    assert query(told(taken(summary()), reported("expired", "EXPIRED"))[1]) == {"d": "34", "A": rebuilt}
    [_, final] = told(taken(summary()), reported("delivered", text="id:A0 mcc:234"))
    assert query(final, "d=%d&A=%A&e=%#smpp#dlr_err#") == {"d": "1", "A": "id:A0 mcc:234", "e": "\3\0\15"}


@pytest.mark.parametrize(
    ("error", "detail", "text"),
    [
        ("provider_refused", "0x401", "NACK/0x00000401/Vendor-specific error, please refer to your SMPP provider"),
        ("validity_expired", "", "NACK/validity expired"),
    ],
)
def test_a_message_that_never_left_is_a_nack(error, detail, text):
    [receipt] = told(Ended(summary(userinfo="u:p%40"), NOW_MS, "rejected", error, detail))
    assert query(receipt) == {"d": "16", "A": text}
    assert kannel_call(receipt, context()).headers == {"authorization": "Basic dTpwQA=="}
