"""What a node remembers of a peer's refusals, and how the nodes' answers add up."""

from gateway.model.activity import KEPT_MS, MAX_KINDS, NodeActivity
from gateway.model.records import encode
from gateway.model.traces import Peer
from gateway.operations.activity import combined
from gateway.runtime.activity import RecentActivity

CLINIC = Peer("customer", "clinic")


def test_a_flood_is_one_occurrence_which_ends_after_a_pause():
    recent = RecentActivity()
    for at in range(1000):
        recent.note(CLINIC, "refusal", "no_route", f"number {at}", at)
    [one] = recent.of(CLINIC, 1000)
    assert (one.count, one.first_at, one.last_at, one.detail) == (1000, 0, 999, "number 999")
    assert recent.of(Peer("provider", "clinic"), 1000) == recent.of(CLINIC, 1000 + KEPT_MS) == []
    recent.note(CLINIC, "refusal", "no_route", "", 1000 + KEPT_MS)
    assert [one.count for one in recent.of(CLINIC, 1000 + KEPT_MS)] == [1]


def test_the_kinds_are_bounded_and_any_detail_can_be_written():
    recent = RecentActivity()
    for number in range(MAX_KINDS + 5):
        recent.note(CLINIC, "refusal", str(number), "\ud800" * 10_000, number)
    kept = recent.of(CLINIC, 100)
    assert [one.code for one in kept] == [str(number) for number in range(5, MAX_KINDS + 5)]
    assert len(encode(NodeActivity("a", "node-1", [], kept))) < 20_000


def test_the_nodes_counts_add_up_under_the_latest_case():
    answers = []
    for node, at in (("node-1", 7), ("node-2", 5)):
        (recent := RecentActivity()).note(CLINIC, "login", "wrong password", f"at {node}", at, count=2)
        answers.append(NodeActivity("a", node, [], recent.of(CLINIC, 9)))
    found = combined(answers, ["node-1", "node-2", "node-3"])
    [one] = found.occurrences
    assert (one.count, one.first_at, one.last_at, one.detail) == (4, 5, 7, "at node-1")
    assert found.silent_nodes == ["node-3"]
