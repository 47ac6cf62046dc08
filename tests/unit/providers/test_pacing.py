import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.providers.pacing import Pacer, ThrottleBackoff, share_of


def send_greedily(rate, pause_s):
    pacer, now, sent_at = Pacer(rate, 0), 0, []
    while now < 10:
        count = pacer.available(now)
        pacer.spend(count)
        sent_at += [now] * count
        now = pacer.next_token() + pause_s()
    return sent_at


@given(st.integers(1, 5000), st.integers(1, 64))
def test_the_binds_shares_add_up_to_the_rate(rate, slots):
    shares = [share_of(rate, slot, slots) for slot in range(slots)]
    assert sum(shares) == rate
    assert max(shares) - min(shares) <= 1


@pytest.mark.parametrize("rate", [1, 3, 10, 100, 999])
def test_no_second_holds_more_than_the_rate_even_after_a_pause(rate):
    rng = random.Random(rate)
    sent_at = send_greedily(rate, lambda: 0.7 if rng.random() < 0.5 / rate else 1e-6)
    assert min(later - earlier for earlier, later in zip(sent_at, sent_at[rate:], strict=False)) >= 1.01


@pytest.mark.parametrize("rate", [10, 100, 5000])
def test_a_late_timer_costs_little_of_the_rate(rate):
    assert len(send_greedily(rate, lambda: 0.005)) >= 0.96 * 10 * rate


def test_a_new_owner_starts_with_an_empty_bucket():
    assert Pacer(1000, now=50).available(50) == 0


def test_one_windows_refusals_count_as_one_throttle():
    backoff = ThrottleBackoff()
    for _ in range(10):
        backoff.throttled(0)
    backoff.succeeded(0.05)
    assert (backoff.until, backoff.window) == (0.1, 1)


def test_the_rest_doubles_up_to_five_seconds_and_successes_undo_it():
    backoff, now, rests = ThrottleBackoff(), 0, []
    for now in range(0, 80, 10):
        backoff.throttled(now)
        rests.append(backoff.until - now)
    assert rests == pytest.approx([0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 5, 5])
    for _ in range(9):
        backoff.succeeded(100)
    assert backoff.window == 10
    backoff.throttled(100)
    assert backoff.until == pytest.approx(100.1)
