from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.cluster.rebalancer import Candidate, plan, units_of
from gateway.cluster.signals import Unit, parse_unit
from gateway.model.config import Retired
from tests.unit.builders import config, customer, provider


def units(count):
    return [Unit("provider", f"p{number}") for number in range(count)]


def nodes(names):
    return [Candidate(name) for name in names]


def moved(before, after):
    return {unit for unit in after if before.get(unit) != after[unit]}


@given(st.integers(1, 6), st.lists(st.sampled_from([*"abcdefgh", None]), max_size=30))
def test_any_start_ends_complete_and_even_with_the_fewest_moves(count, previous_owners):
    names, group = "abcdef"[:count], units(len(previous_owners))
    before = {unit: owner for unit, owner in zip(group, previous_owners, strict=True) if owner}
    after = plan([group], nodes(names), before)

    loads = [list(after.values()).count(name) for name in names]
    assert sum(loads) == len(group)
    assert max(loads) - min(loads) <= 1
    # The most that can stay: the fullest nodes get the larger shares.
    share, larger = divmod(len(group), count)
    held = sorted((previous_owners.count(name) for name in names), reverse=True)
    may_stay = sum(min(load, share + (rank < larger)) for rank, load in enumerate(held))
    assert len(moved(before, after)) == len(group) - may_stay
    assert plan([group], nodes(names), after) == after


def test_a_joining_node_is_the_only_one_that_gains():
    before = plan([units(6)], nodes("ab"), {})
    after = plan([units(6)], nodes("abc"), before)
    assert [after[unit] for unit in moved(before, after)] == ["c", "c"]


def test_a_leaving_node_is_the_only_one_that_loses():
    before = plan([units(6)], nodes("abc"), {})
    after = plan([units(6)], nodes("ac"), before)
    assert [before[unit] for unit in moved(before, after)] == ["b", "b"]


def test_without_nodes_nothing_is_owned():
    assert plan([units(2)], [], dict.fromkeys(units(2), "gone")) == {}


def test_a_providers_binds_go_to_different_nodes():
    group = [Unit("provider", name, slot, 2) for name in "xy" for slot in range(2)]
    for before in ({}, dict.fromkeys(group, "a")):
        assert len({(unit.name, node) for unit, node in plan([group], nodes("ab"), before).items()}) == 4


def test_each_group_is_even_by_itself():
    routers = [Unit("router", "", slot, 2) for slot in range(2)]
    before = dict.fromkeys(units(2), "a") | dict.fromkeys(routers, "b")
    after = plan([units(2), routers], nodes("ab"), before)
    assert len({(unit.kind, node) for unit, node in after.items()}) == 4


def test_an_unsteady_node_keeps_what_it_has_and_gains_nothing():
    after = plan([units(6)], [Candidate("a"), Candidate("b", steady=False)], {units(1)[0]: "b"})
    assert Counter(after.values()) == {"a": 5, "b": 1}


def test_unsteady_nodes_take_everything_when_there_is_no_other():
    after = plan([units(4)], [Candidate("a", steady=False), Candidate("b", steady=False)], {})
    assert Counter(after.values()) == {"a": 2, "b": 2}


def test_a_customers_queue_follows_its_receiver_bind():
    queue = Unit("receiver", "clinic")
    a, b = Candidate("a", receivers=["clinic"]), Candidate("b", receivers=["clinic"])
    assert plan([[queue]], [a, b], {queue: "b"}) == {queue: "b"}
    assert plan([[queue]], [a, Candidate("b")], {queue: "b"}) == {queue: "a"}
    assert plan([[queue]], nodes("ab"), {queue: "b"}) == {}


def test_disabled_and_removed_providers_keep_an_owner_apart_from_the_busy_ones():
    entries = provider(binds=2), provider("off", enabled=False), customer()
    groups = units_of(config(*entries, partitions=2, retired={"old": Retired(binds=1, at=0)}), trackers=1)
    assert [[str(unit) for unit in group] for group in groups] == [
        ["provider/acme/0/2", "provider/acme/1/2"],
        ["provider/off/0/1", "provider/old/0/1"],
        ["router//0/2", "router//1/2"],
        ["tracker//0/1"],
        ["webhook/clinic/0/1"],
        ["receiver/clinic/0/1"],
    ]


def test_in_format_2_the_units_do_not_grow_with_the_customers():
    customers = [customer(f"c{number}") for number in range(100)]
    groups = units_of(config(*customers, format=2, partitions=3, hashed_partitions=2), trackers=1)
    assert [str(unit) for group in groups for unit in group if unit.kind not in ("router", "tracker")] == [
        "delivery//0/2",
        "delivery//1/2",
        "scheduler//0/2",
        "scheduler//1/2",
        "forwarder//0/1",
    ]


@pytest.mark.parametrize(
    ("other", "conflicts"),
    [("provider/x/0/2", True), ("provider/x/1/2", False), ("provider/x/1/3", True), ("provider/y/0/2", False)],
)
def test_slots_conflict_when_equal_or_cut_from_another_count(other, conflicts):
    assert parse_unit("provider/x/0/2").conflicts(parse_unit(other)) is conflicts


def test_fewer_binds_still_drain_every_partition_once():
    assert [list(Unit("provider", "x", slot, 2).partitions(5)) for slot in range(2)] == [[0, 2, 4], [1, 3]]
