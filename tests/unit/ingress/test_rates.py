import pytest

from gateway.ingress.rates import IDLE_S, Rates


def test_the_second_part_of_a_lone_message_is_within_the_burst():
    rates = Rates()
    assert [rates.take("clinic", 100, 1, now) for now in (0, 0.001)] == [0, 0]


def test_an_idle_customer_saves_up_one_seconds_worth_and_is_then_told_how_long_to_wait():
    rates = Rates()
    rates.take("clinic", 10, 1, 0)
    assert [rates.take("clinic", 10, 1, 60) for _ in range(12)] == [0] * 10 + [0.1] * 2
    assert rates.take("bank", 10, 1, 60) == rates.take("clinic", 10, 1, 60.11) == 0


def test_a_message_longer_than_the_rate_can_be_sent_and_is_paid_for_afterwards():
    rates = Rates()
    assert [rates.take("clinic", 2, 10, 0), rates.take("clinic", 2, 1, 0)] == [0, 4.5]


def test_what_a_node_accepted_before_we_first_heard_it_is_not_charged():
    rates = Rates()
    for _ in range(2):
        rates.hear([("elder", {"clinic": 1_000_000})], {"clinic": 10}, 0)
    assert rates.take("clinic", 10, 10, 0) == 0


@pytest.mark.parametrize(("count", "busy"), [(1, 1), (3, 1), (2, 2), (3, 3)])
def test_the_cluster_as_a_whole_keeps_to_the_rate(count, busy):
    nodes, rate, seconds = [Rates() for _ in range(count)], 20, 60
    for step in range(seconds * 50):
        now = step / 50
        if step % 25 == 0:
            totals = [(str(number), node.report(now)) for number, node in enumerate(nodes)]
            for number, node in enumerate(nodes):
                node.hear(totals[:number] + totals[number + 1 :], {"clinic": rate}, now)
        for node in nodes[:busy]:
            node.take("clinic", rate, 1, now)
    accepted = sum(node.report(seconds).get("clinic", 0) for node in nodes)
    assert rate * (seconds - 1) <= accepted <= rate * (seconds + 1.5 * busy)


def test_an_idle_customer_is_left_out_of_a_report_before_it_counts_from_zero_again():
    rates = Rates()
    rates.take("clinic", 10, 3, 0)
    rates.take("clinic", 10, 2, 5 * IDLE_S)  # idle for long, but no report has said so
    assert rates.report(6 * IDLE_S) == {"clinic": 5}
    assert rates.report(6 * IDLE_S + 1) == {}
    rates.take("clinic", 10, 1, 6 * IDLE_S + 1)
    assert rates.report(6 * IDLE_S + 1) == {"clinic": 1}


def test_a_debt_outlasts_the_customers_entry_in_the_report():
    rates = Rates()
    rates.take("clinic", 1, 100, 0)
    assert rates.report(50) == {}
    assert rates.take("clinic", 1, 1, 50) == 50


@pytest.mark.parametrize("between", [[], [{}]], ids=["the omission was missed", "the omission was heard"])
def test_a_total_that_began_again_is_charged_from_zero(between):
    rates = Rates()
    for totals in ({"clinic": 500}, *between, {"clinic": 4}):
        rates.hear([("other", totals)], {"clinic": 10}, 0)
    assert [rates.take("clinic", 10, 6, 0), rates.take("clinic", 10, 1, 0)] == [0, 0.1]
