"""A customer's quota on what waits for providers, as nodes count it between them."""

from gateway.ingress.admission import Reason, Submission, admit
from gateway.ingress.quotas import MAX_REPORTED, Quotas
from tests.unit.builders import customer, message
from tests.unit.ingress.known import known

CLINIC = customer(max_queued=100)


def offer(quotas, count, sender=CLINIC):
    return admit(sender, [Submission(message=message()) for _ in range(count)], known(quotas=quotas), 0)


def test_all_nodes_queues_count_and_so_does_what_was_accepted_since():
    quotas = Quotas()
    quotas.hear([("a", {"clinic": 60}), ("b", {"clinic": 30})], 0)
    assert offer(quotas, 11).detail == "90 messages wait for providers, and 11 more do not fit; the limit is 100"
    assert len(offer(quotas, 10)) == 10
    assert offer(quotas, 1).reason == offer(quotas, 0).reason == Reason.QUOTA_EXCEEDED
    assert len(offer(quotas, 1, customer(name="shop", max_queued=100))) == 1


def test_a_message_is_not_counted_twice_once_it_is_in_a_queue():
    quotas = Quotas()
    offer(quotas, 50)
    quotas.hear([("a", {"clinic": 50})], 0.1)
    assert quotas.waiting("clinic") == 50


def test_messages_that_left_at_once_and_the_counts_of_a_dead_node_are_forgotten():
    quotas = Quotas()
    quotas.hear([("a", {"clinic": 50})], 0)
    offer(quotas, 50)
    for now in (1, 2):
        quotas.hear([("b", {})], now)
    assert quotas.waiting("clinic") == 0


def test_a_count_is_reported_only_while_it_is_a_noticeable_part_of_the_quota():
    quotas, customers = Quotas(), {"clinic": customer(max_queued=6400)}
    reports = [quotas.report({"clinic": count, "removed": 5000}, customers) for count in (99, 100, 99, 0, 0, 0)]
    assert reports == [{}, {"clinic": 100}, *[{"clinic": 0}] * 3, {}]


def test_thousands_of_full_quotas_take_turns_in_small_heartbeats_and_news_goes_first():
    customers = dict.fromkeys((f"c{number}" for number in range(2000)), CLINIC)
    owner, listener, waiting = Quotas(), Quotas(), dict.fromkeys(customers, 100)
    for beat in range(20):
        report = owner.report(waiting, customers)
        assert len(report) == MAX_REPORTED
        listener.hear([("owner", report)], beat / 2)
    assert {listener.waiting(name) for name in customers} == {100}
    assert owner.report(waiting | {"c1999": 0}, customers)["c1999"] == 0
