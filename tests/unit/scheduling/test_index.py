from contextlib import closing

import pytest

from gateway.scheduling.index import Entry, Index


@pytest.fixture
def index():
    with closing(Index()) as made:
        yield made


def add(index, owner, *times):
    for at in times:
        index.add(Entry(f"{owner}{at}".encode(), f"{owner}{at}", owner, at, b""))


def release(index, now_ms, limit):
    keys = index.due(now_ms, limit)
    for key in keys:
        index.remove(key)
    return [key.decode() for key in keys]


def test_entries_come_in_the_order_of_their_times_and_not_before(index):
    add(index, "a", 30, 10, 20, 10)
    assert [release(index, now_ms, 5) for now_ms in (9, 20, 29, 30)] == [[], ["a10", "a20"], [], ["a30"]]
    assert index.counts == {}


def test_a_campaign_does_not_delay_another_customers_reminder(index):
    add(index, "big", *range(100))
    add(index, "small", 100)
    assert release(index, 100, 4) == ["big0", "big1", "small100"]


def test_more_customers_than_a_release_holds_take_turns(index):
    for owner in "abc":
        add(index, owner, 1, 2)
    assert [release(index, 2, 2) for _ in range(3)] == [["a1", "b1"], ["c1", "a2"], ["b2", "c2"]]


def test_the_next_time_moves_on_when_its_entry_is_gone(index):
    add(index, "a", 10, 50)
    index.remove(b"a10")
    assert (release(index, 10, 5), index.next_due) == ([], 50)
