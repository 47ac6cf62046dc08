"""Stories of one fault each. The simulation checks exclusive ownership and rising epochs throughout."""

import pytest

from gateway.cluster.member import CONFIG_WAIT_S, LEASE_S
from gateway.cluster.signals import About, UnitState, UnitStatus, parse_status
from tests.unit.cluster.simulation import Cluster

SIX_PROVIDERS = dict.fromkeys("abcdef", 1)


@pytest.fixture(params=range(8), ids="seed {}".format)
def cluster(request):
    cluster = Cluster(request.param, SIX_PROVIDERS)
    for node in ("one", "two", "three"):
        cluster.start(node)
    cluster.settle(10)
    cluster.run(1)
    cluster.grants.clear()
    cluster.releases.clear()
    return cluster


def follower(cluster):
    return next(process for process in cluster.processes if process not in cluster.leaders())


def leader(cluster):
    return cluster.leaders()[0]


def releasers(cluster):
    return {node for _, node, _ in cluster.releases}


def longest_gap_s(cluster):
    released = {unit: at for at, _, unit in cluster.releases}
    return max(at - released[unit] for at, _, unit in cluster.grants)


def test_nothing_moves_while_nothing_happens(cluster):
    cluster.run(15)
    assert cluster.grants == cluster.releases == []


def test_a_joining_node_takes_its_share_and_no_more_within_a_second(cluster):
    cluster.start("four")
    cluster.settle(6)
    assert [node for _, node, _ in cluster.grants] == ["four"]
    assert longest_gap_s(cluster) < 1


@pytest.mark.parametrize("choose", [follower, leader])
def test_a_drained_node_hands_over_within_a_second(cluster, choose):
    leaving = choose(cluster)
    cluster.drain(leaving)
    cluster.settle(2)
    assert releasers(cluster) == {leaving.node}
    assert longest_gap_s(cluster) < 1


@pytest.mark.parametrize("choose", [follower, leader])
def test_a_killed_nodes_units_move_within_five_seconds_and_no_others(cluster, choose):
    victim = choose(cluster)
    held = victim.owned()
    cluster.kill(victim)
    assert cluster.settle(10) < 5
    assert {unit for _, _, unit in cluster.grants} == held
    assert cluster.releases == []


def test_a_node_that_is_cut_off_fences_itself_within_the_lease(cluster):
    victim = follower(cluster)
    cluster.cut(victim, 60)
    cluster.run(LEASE_S * 1.03)
    assert victim.owned() == set()
    cluster.run(2)
    assert len(cluster.owners()) == 6


def test_a_node_wakes_from_a_long_pause_owning_nothing(cluster):
    victim = leader(cluster)
    grants = list(victim.member.grants.values())
    cluster.pause(victim, 30)
    cluster.run(30.02)
    assert [grant.void for grant in grants] == [True, True]
    assert victim not in cluster.leaders()


def test_a_short_pause_moves_nothing(cluster):
    cluster.pause(follower(cluster), 2)
    cluster.run(8)
    assert cluster.grants == cluster.releases == []


@pytest.mark.parametrize("stall_s", [2.7, 3.2, 4, 20])
def test_after_a_kafka_stall_each_node_takes_up_what_it_had(cluster, stall_s):
    before = cluster.owners()
    cluster.stall(stall_s)
    cluster.run(stall_s + 1.5)
    assert cluster.owners() == before
    cluster.run(6)
    assert all(before[unit] == node for _, node, unit in cluster.grants)


def test_nodes_that_regain_kafka_a_little_apart_also_take_up_what_they_had(cluster):
    before = cluster.owners()
    for number, process in enumerate(cluster.processes):
        cluster.cut(process, 10 + number)
    cluster.run(18)
    assert {unit: node for _, node, unit in cluster.grants} == before
    assert len(cluster.grants) == len(before)


def test_a_flapping_node_does_not_shake_the_others(cluster):
    flapping = follower(cluster)
    for flap in range(6):
        if flap == 1:  # one absence is forgiven
            cluster.releases.clear()
        cluster.pause(flapping, 5)
        cluster.run(11)
    assert releasers(cluster) <= {flapping.node}
    assert len(cluster.owners()) == 6
    cluster.settle(60)
    assert len(flapping.owned()) == 2


def test_a_deposed_rebalancers_delayed_heartbeat_does_not_bring_back_its_advice(cluster):
    deposed = leader(cluster)
    delayed = deposed.member.beat(deposed.clock(), deposed.member.live()[0].about)
    cluster.kill(deposed)
    cluster.settle(10)
    successor = leader(cluster)
    cluster.write(deposed, delayed)
    cluster.run(1)
    assert cluster.leaders() == [successor]
    cluster.run(8)
    assert cluster.releases == []


def test_a_twin_is_caught_before_it_takes_anything(cluster):
    twin = cluster.start("two")
    cluster.run(8)
    assert cluster.twins_caught == [twin]
    assert cluster.grants == cluster.releases == []


def test_of_twins_that_start_together_one_stays(cluster):
    twins = {cluster.start("four"), cluster.start("four")}
    cluster.settle(10)
    assert len(twins.intersection(cluster.processes)) == 1


def test_a_node_that_restarts_at_once_is_not_its_own_twin(cluster):
    victim = follower(cluster)
    cluster.kill(victim)
    restarted = cluster.start(victim.node)
    cluster.settle(8)
    assert len(restarted.owned()) == 2


def test_a_new_bind_count_moves_that_provider_alone(cluster):
    for count in (3, 1):
        cluster.set_binds("a", count)
        cluster.settle(2)
        assert sorted(unit.slot for unit in cluster.owners() if unit.name == "a") == list(range(count))
    assert {unit.name for _, _, unit in cluster.releases} == {"a"}


def test_a_node_that_cannot_read_the_configurations_format_is_given_nothing(cluster):
    old = follower(cluster)
    for process in cluster.processes:
        if process is not old:
            process.about = About(config_format=2)
            process.member.configure(list(cluster.groups), config_format=2)
    cluster.run(3)
    assert (len(cluster.owners()), old.owned()) == (6, set())


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("bound", UnitStatus(UnitState.BOUND)),
        ("down: TLS failed: expired", UnitStatus(UnitState.DOWN, "TLS failed: expired")),
        ("waiting for the database", UnitStatus(UnitState.WAITING_FOR_DATABASE)),
    ],
)
def test_a_units_state_keeps_its_released_spelling(text, status):
    assert (parse_status(text), str(status)) == (status, text)


def test_a_state_of_a_later_release_is_held_but_not_up():
    state, reason = parse_status("probing: soon")
    assert (state.is_owned, state.is_up, reason) == (True, False, "probing: soon")


def test_a_node_is_given_nothing_until_it_has_its_configuration(cluster):
    newcomer = cluster.start("four")
    newcomer.member.may_join = False
    cluster.run(10)
    assert (cluster.releases, newcomer.member.joined) == ([], None)
    newcomer.member.may_join = True
    cluster.settle(5)
    assert newcomer.owned()


def takeover_of_a_disabled_provider_s(cluster, config_delay_s):
    """Disables the leader's two providers, and returns how long it takes until another node has one of them.

    One moves because disabled providers are spread in a group of their own. The other nodes read the change late.
    """
    owner, began = leader(cluster), cluster.now
    disabled = sorted(owner.owned())
    enabled = [unit for unit in cluster.groups[0] if unit not in disabled]
    cluster.publish([enabled, disabled], lambda process: 0 if process is owner else config_delay_s)
    cluster.run(10)
    (taken_at,) = [at for at, _, unit in cluster.grants if unit in disabled]
    return taken_at - began


def test_a_node_takes_over_a_disabled_provider_only_once_it_knows_that_it_is_disabled(cluster):
    assert 1.5 < takeover_of_a_disabled_provider_s(cluster, config_delay_s=1.5) < 2.2


def test_a_node_that_cannot_read_a_new_configuration_still_takes_its_share(cluster):
    assert CONFIG_WAIT_S < takeover_of_a_disabled_provider_s(cluster, config_delay_s=600) < CONFIG_WAIT_S + 1.2
