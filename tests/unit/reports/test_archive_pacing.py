import pytest

from spark_apps.archive.pacing import paced


@pytest.mark.parametrize(
    ("busy_ms", "given_at"),
    [(range(0), [50, 100, 150]), (range(100, 400), [50, 400, 450]), (range(10**6), [1000, 1000, 1000])],
)
def test_a_piece_waits_while_the_host_is_busy_but_not_past_the_deadline(busy_ms, given_at):
    now = 0

    def look():
        nonlocal now
        now += 50
        return now in busy_ms

    assert [(piece, now) for piece in paced("abc", 1000, look, lambda: now)] == list(zip("abc", given_at, strict=True))
