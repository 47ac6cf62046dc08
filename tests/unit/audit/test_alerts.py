from gateway.audit.alerts import MAX_TOLD, Alert, decode_alerts, encode_alerts, news_of, news_of_failure, news_of_some
from gateway.audit.findings import CHECKS, NOT_MADE, Audit, Finding, gravest_first, verdicts

MINUTE_MS = 60_000


def down(name="acme", severity="critical", summary="It is down."):
    return Finding(severity, "connections", summary, "Call them.", name)


def audit(minute, *findings, skipped=()):
    found = gravest_first(list(findings))
    return Audit(minute * MINUTE_MS, 0, verdicts(found, set(CHECKS) - set(skipped)), found)


def notices(*audits, least="warning"):
    told, stored = [], ""
    for one in audits:
        news = news_of(one, decode_alerts(stored), least)
        told.append(news.notice(one.at))
        stored = encode_alerts(news.open)
    return told


def test_a_finding_is_told_when_it_begins_and_when_it_ends():
    audits = audit(0), audit(5, down()), audit(10, down(summary="Down for 5 min.")), audit(15), audit(20)
    assert notices(*audits) == [
        "",
        "CRITICAL connections: It is down. Call them.",
        "",
        "ENDED connections, after 10 min. It was: It is down.\nNothing else is open.",
        "",
    ]


def test_a_second_subject_is_news_and_so_is_getting_worse_but_only_once():
    warning, other = down(severity="warning"), down("other", summary="So is other.")
    told = notices(audit(0, warning), audit(5, down()), audit(10, warning), audit(15, down()), audit(20, down(), other))
    assert [notice.partition(":")[0] for notice in told[:4]] == ["WARNING connections", "CRITICAL connections", "", ""]
    assert told[4] == "CRITICAL connections: So is other. Call them.\nStill open: connections."


def test_a_check_that_was_not_made_ends_nothing():
    failed = Finding("warning", "connections", "It could not be made.", "Look.", NOT_MADE)
    told = notices(audit(0, down()), audit(5, skipped=["connections"]), audit(10, failed), audit(15, down()))
    assert told[1] == ""
    assert not [notice for notice in told[1:] if "It is down" in notice]


def test_what_is_less_grave_than_asked_for_is_not_told():
    assert notices(audit(0, down(severity="info"))) == [""]
    assert notices(audit(0, down(severity="warning")), least="critical") == [""]


def test_an_audit_that_does_not_finish_is_told_once_and_ends_with_the_next_that_does():
    before = news_of(audit(0, down()), []).open
    first = news_of_failure("Timeout", before, MINUTE_MS)
    assert first.notice(0).startswith("CRITICAL audit: The audit did not finish, so nothing is being checked: Timeout.")
    assert news_of_failure("Timeout", first.open, 0).notice(0) == ""
    last = news_of(audit(10, down()), first.open)
    assert ([alert.check for alert in last.ended], last.open) == (["audit"], before)


def test_what_is_told_between_audits_is_told_once_and_ended_by_a_later_audit():
    pumping = Finding("critical", "pumping", "It is pumped.", "Hold it.", "shop")
    first = news_of_some([pumping], news_of(audit(0, down()), []).open, 6 * MINUTE_MS)
    assert first.notice(0) == "CRITICAL pumping: It is pumped. Hold it.\nStill open: connections."
    assert news_of_some([pumping], first.open, 7 * MINUTE_MS).notice(0) == ""
    assert news_of(audit(5, down()), first.open).notice(0) == ""  # it began before, and finished after
    assert news_of(audit(10, down(), pumping), first.open).notice(0) == ""
    assert [alert.check for alert in news_of(audit(10, down()), first.open).ended] == ["pumping"]


def test_a_notice_is_short_however_much_is_found():
    (notice,) = notices(audit(0, *(down(f"p{number}") for number in range(1000))))
    assert notice.splitlines()[MAX_TOLD:] == ["... and 970 more. See `heliograph audit`."]


def test_stored_alerts_open_and_damaged_ones_count_as_none():
    stored = (
        '{"type":"alerts/1","alerts":[{"check":"lag","subject":"router","severity":"warning","summary":"s",'
        '"action":"a","since":7}]}'
    )
    assert decode_alerts(stored) == [Alert("lag", "router", "warning", "s", "a", 7)]
    assert decode_alerts(stored[:-1]) == []
