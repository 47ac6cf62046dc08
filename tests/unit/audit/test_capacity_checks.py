"""What the audit and `status` say of overload, quotas and disks, and when a disk counts as full."""

import struct

import pytest

from gateway.audit.checks.capacity import check_disks, check_overload
from gateway.audit.facts import Cluster
from gateway.cluster.disks import DiskHistory, Space, local_spaces
from gateway.cluster.load import Limit, Load
from gateway.cluster.signals import About, Heartbeat
from gateway.kafka.log_dirs import LogDir, NotKnown, read_answer
from gateway.local.watchdog import Watchdog
from gateway.operations import load
from gateway.runtime.settings import Settings
from tests.unit.audit.verdicts import only, told
from tests.unit.builders import NOW_MS, config, customer

MB, GB = 10**6, 10**9
LIMIT = Limit(per_second=6000, stage="tracker", delay_s=0.4, for_s=42)


def beat(number, **about):
    return Heartbeat(f"node-{number}", f"i{number}", 1, number, "ready", {}, About(**about))


def overload(*loads):
    seen = Cluster(NOW_MS, config(customer(max_queued=1000)), [beat(n + 1, load=it) for n, it in enumerate(loads)])
    return check_overload(seen, seen)


def disk(*frees, total=100 * GB, every_s=5, unfinished=0, reserve_mb=None):
    """The disk as judged after a series of measurements."""
    history = DiskHistory(reserve_mb)
    for number, free in enumerate(frees):
        [judged] = history.judge([Space("Kafka", "/data", total, free)], unfinished, number * every_s)
    return judged


def test_overload_names_the_stage_and_the_customer_though_they_are_on_different_nodes():
    found = overload(Load(limit=LIMIT), Load(sending={"shop": 5900, "clinic": 20}, slowed={"shop": 0.07}))
    only(found, "warning", "overload", "for 42 s: tracker on node-1", "shop is slowed to 5,900 a second, by answers")


def test_overload_is_critical_once_it_refuses_and_nothing_while_nobody_is_slowed():
    only(overload(Load(limit=LIMIT, slowed={"shop": 10}, refused=["shop"])), "critical", "overload", "by refusals")
    assert told(overload(Load(limit=LIMIT, sending={"clinic": 20}))) == []


def test_a_quota_is_added_up_over_the_nodes():
    half = Load(waiting={"clinic": 500})
    assert told(overload(half)) == []
    only(overload(half, half), "warning", "overload", "clinic has 1,000 messages queued", "are refused")


@pytest.mark.parametrize("total", [20 * GB, 100 * GB, 8000 * GB])
def test_a_large_disk_that_is_nine_tenths_used_is_neither_full_nor_a_finding(total):
    assert told(check_disks([disk(total // 10, total // 10, total=total)])) == []


@pytest.mark.parametrize(
    ("facts", "free", "is_full"),
    [
        ({}, 499 * MB, True),
        ({"total": 400 * MB}, 101 * MB, False),
        ({"total": 400 * MB}, 99 * MB, True),
        ({"unfinished": 1_000_000}, 1900 * MB, True),
        ({"reserve_mb": 5000}, 4 * GB, True),
        ({"reserve_mb": 0, "unfinished": 1_000_000}, 1 * MB, False),
    ],
)
def test_the_reserve_fits_the_disk_and_leaves_room_to_finish_what_was_accepted(facts, free, is_full):
    assert disk(free, **facts).is_full == is_full


def test_a_full_disk_is_critical_until_it_has_clearly_more_than_the_reserve():
    only(check_disks([disk(400 * MB, 510 * MB)]), "critical", "disk", "Kafka (/data) has 510 MB free", "are refused")
    assert not disk(400 * MB, 600 * MB).is_full


def test_the_warning_gives_the_time_left():
    only(check_disks([disk(3550 * MB, 3500 * MB)]), "warning", "disk", "At 10.0 MB a second, 5 min is left")
    steady = disk(*(36_500 * MB + 5 * MB * n for n in range(200, -1, -1)))
    only(check_disks([steady]), "warning", "disk", "At 1.0 MB a second, 10 h is left")
    only(check_disks([disk(900 * MB)]), "warning", "disk", "400 MB is left", "not filling now")


def test_a_short_burst_on_a_roomy_disk_is_no_finding():
    assert told(check_disks([disk(60 * GB, 59 * GB)])) == []


def test_a_disk_is_listed_once_and_without_nodes_by_the_commands_own_look():
    roomy, full = disk(50 * GB), disk(0)
    assert load.disks([beat(1, disks=[roomy]), beat(2, disks=[roomy])], [disk(49 * GB)]) == [roomy]
    assert load.disks([], [full]) == load.disks([beat(1, disks=[roomy])], [full]) == [full]


@pytest.mark.parametrize(
    ("brokers", "database", "holds"),
    [
        ("", None, ["Kafka and the database"]),
        ("kafka:9092", None, ["the database"]),
        ("", "postgresql:///heliograph", ["Kafka"]),
        ("kafka:9092", "postgresql://db/heliograph", []),
    ],
)
def test_only_the_disks_that_this_host_needs_are_measured_here(tmp_path, monkeypatch, brokers, database, holds):
    monkeypatch.setenv("HELIOGRAPH_KAFKA_BOOTSTRAP_SERVERS", brokers)
    assert [space.holds for space in local_spaces(Settings(home=tmp_path, database_url=database))] == holds


def test_a_brokers_answer_gives_its_online_directories_or_the_reason_why_not():
    def directory(error, total):
        return struct.pack(">h", error) + b"\x06/data\x01" + struct.pack(">qq", total, 7) + b"\x00"

    head = struct.pack(">ibih", 1, 0, 0, 0)
    answer = head + b"\x04" + directory(0, 9) + directory(56, 9) + directory(0, -1) + b"\x00"
    assert read_answer(answer) == [LogDir(path="/data", total=9, free=7)]
    with pytest.raises(NotKnown, match="needs Describe"):
        read_answer(head[:-1] + b"\x1f\x01\x00")
    for length in range(len(answer) - 1):
        with pytest.raises(NotKnown, match="does not answer"):
            read_answer(answer[:length])


def test_the_watchdog_restarts_only_what_a_full_disk_stopped_and_only_once_there_is_room():
    def restarts(*steps):
        watchdog = Watchdog()
        return [watchdog.should_restart(running, [disk(free)], 20 * n) for n, (running, free) in enumerate(steps)]

    both, node = ["kafka", "node-1"], ["node-1"]
    assert restarts((both, GB), (node, GB), (node, 0), (node, GB)) == [False] * 4
    stays_full = [(node, 0)] * 5
    assert restarts((both, GB), *stays_full, (node, GB), (node, GB), (both, GB)) == [False] * 6 + [True, True, False]
