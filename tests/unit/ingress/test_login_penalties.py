import pytest

from gateway.ingress.logins import Penalties, TooManyLogins

WHO = ("192.0.2.1", "clinic")


def after_guesses(count):
    penalties = Penalties()
    for number in range(count):
        penalties.wait_after_failure(WHO, bytes([number]), 0)
    return penalties


def test_three_failures_are_free_and_then_the_delay_doubles_up_to_a_cap():
    penalties = Penalties()
    waits = [penalties.wait_after_failure(WHO, b"stale", 0) for _ in range(2000)]
    assert (waits[:7], set(waits[7:])) == ([0, 0, 0, 0.25, 0.5, 1, 2], {2})


def test_one_client_with_a_stale_password_does_not_slow_its_neighbours():
    penalties = Penalties()
    for _ in range(50):
        penalties.wait_after_failure(WHO, b"stale", 0)
    assert [penalties.wait_before(WHO, 0) for _ in range(10)] == [0] * 10


def test_after_guessing_parallel_tries_take_turns_and_a_long_line_is_refused():
    penalties = after_guesses(10)
    assert [penalties.wait_before(WHO, 0) for _ in range(3)] == [0, 2, 4]
    with pytest.raises(TooManyLogins):
        penalties.wait_before(WHO, 0)
    assert penalties.wait_before(WHO, 3) == 3


@pytest.mark.parametrize("other", [("192.0.2.2", "clinic"), ("192.0.2.1", "bank")])
def test_guessing_locks_out_neither_another_address_nor_another_name(other):
    penalties = after_guesses(10)
    assert [penalties.wait_before(other, 0) for _ in range(10)] == [0] * 10


def test_failures_are_forgotten_after_ten_quiet_minutes():
    penalties = after_guesses(10)
    assert [penalties.wait_before(WHO, 601) for _ in range(10)] == [0] * 10
    assert penalties.wait_after_failure(WHO, b"typo", 601) == 0


def test_memory_is_bounded_by_forgetting_the_oldest():
    penalties = after_guesses(10)
    for number in range(10_000):
        penalties.wait_after_failure(("192.0.2.2", str(number)), b"guess", 1)
    assert penalties.wait_after_failure(WHO, b"guess", 1) == 0
