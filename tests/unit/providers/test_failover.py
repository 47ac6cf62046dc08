import pytest

from gateway.kafka.topics import Topics
from gateway.model.records import Ended, Stamp, decode_message
from gateway.providers.doubt import Doubt
from gateway.providers.failover import Failover
from gateway.providers.smpp.submits import read_answer, submit_renderer
from gateway.providers.submitter import Submitter
from gateway.queues.backlog import Backlog, Checkpoint, Progress
from gateway.queues.window import MAX_OPEN
from gateway.routing.table import Table
from gateway.smpp.constants import Status
from tests.unit.builders import HOUR_MS, NOW_MS, config, drain, message, messages, provider, queue_of, route
from tests.unit.providers.bench import THREE_PARTS

TOPICS = Topics()
WITH_BACKUP = (provider(), provider("backup"), route(providers=("acme", "backup")))


class Connection:
    """Slot 0 of acme."""

    def __init__(self, items, entries=WITH_BACKUP, saved=None, queue_class="normal", **bound):
        self.queue = queue_of(items, saved, topic=TOPICS.provider("acme", queue_class))
        self.backlog, self.bound, table = Backlog([self.queue]), bound, Table(config(*entries))
        self.failover = Failover(self.backlog, TOPICS, "acme", 0, lambda: table, lambda name: bound.get(name, []))
        self.submitter = Submitter(
            self.backlog,
            provider(),
            0,
            0,
            submit_renderer,
            lambda job, why: self.failover.after_refusal(job, why, NOW_MS),
        )

    def sweep(self, now_ms=NOW_MS):
        self.failover.review_parked()
        while self.failover.sweep(now_ms):
            pass
        return self

    def submit(self, *statuses):
        for attempt, status in zip(self.submitter.launch(0, NOW_MS)[0], statuses, strict=True):
            self.submitter.answered(attempt, read_answer(provider(), status, "id"), 0, NOW_MS)
        return self

    @property
    def moved(self):
        return [(topic.partition(".")[2], slot) for topic, slot, _, _ in self.backlog.writes]

    @property
    def ended(self):
        return [event.error for event in self.backlog.events if isinstance(event, Ended)]


def test_queued_messages_move_to_the_next_provider_in_their_class_with_a_new_stamp():
    down = Connection([message(traffic_class="bulk", stamp=Stamp("router", 1))], backup=[0]).sweep()
    assert (down.moved, down.queue.position) == ([("backup.bulk", 0)], 1)
    moved = decode_message(down.backlog.writes[0][2])
    assert (moved, moved.stamp.source[:13]) == (message(traffic_class="bulk", stamp=moved.stamp), "acme.0/moved@")
    assert [event.detail for event in down.backlog.events] == ["to backup: acme is down"]


def test_a_move_that_is_written_again_repeats_nothing_and_a_later_owners_moves_are_not_taken_for_repeats():
    first, second = (Connection(items, backup=[0]).sweep().backlog.writes for items in (messages(3), [message("late")]))
    log = [write[2] for write in first[:2] + first + first + second]
    assert [job.item.id for job in drain(queue_of(log))] == ["m0", "m1", "m2", "late"]


def test_the_providers_other_binds_come_before_another_provider():
    down = Connection(messages(20), (provider(binds=3), *WITH_BACKUP[1:]), acme=[0, 1, 2, 7], backup=[0]).sweep()
    assert (set(down.moved), down.backlog.events) == ({("acme.normal", 1), ("acme.normal", 2)}, [])


def test_with_nowhere_to_go_the_queue_pauses_and_nothing_is_requeued():
    down = Connection(messages(3000), (provider(), route()))
    for second in range(0, 600, 60):
        down.sweep(NOW_MS + second * 1000)
    assert (down.moved, down.backlog.events, down.queue.changed) == ([], [], False)
    assert len(down.queue.jobs) < MAX_OPEN


def test_parked_messages_are_sent_in_order_when_the_bind_returns():
    attempts, _ = Connection(messages(3)).sweep().submitter.launch(0, NOW_MS)
    assert [attempt.job.item.id for attempt in attempts] == ["m0", "m1", "m2"]


def test_parked_messages_move_when_the_fallback_binds():
    down = Connection(messages(2)).sweep()
    assert down.moved == []
    down.bound["backup"] = [0]
    assert down.sweep().moved == [("backup.normal", 0)] * 2
    assert down.submitter.launch(0, NOW_MS)[0] == []


def test_messages_expire_while_the_provider_is_down():
    down = Connection(messages(1500), (provider(), route())).sweep().sweep(NOW_MS + HOUR_MS)
    assert (down.ended, down.queue.position) == (["validity_expired"] * 1500, 1500)


@pytest.mark.parametrize(("queue_class", "moved"), [("normal", {"acme.held", "backup.normal"}), ("held", set())])
def test_messages_without_a_fallback_step_aside_once_for_those_with_one(queue_class, moved):
    entries = (*WITH_BACKUP, route("us", prefix="1"))
    items = [*messages(1500, destination="15550100"), message("uk")]
    down = Connection(items, entries, queue_class=queue_class, backup=[0]).sweep()
    assert {topic for topic, _ in down.moved} == moved


def test_a_message_never_moves_once_a_part_was_accepted():
    saved = Checkpoint(frontier=1, open={0: Progress(accepted=[0])})
    assert Connection([message(data=THREE_PARTS)], saved=saved, backup=[0]).sweep().moved == []
    refusing = Connection([message(data=THREE_PARTS)], backup=[0]).submit(Status.SUBMIT_FAILED, Status.SUBMIT_FAILED, 0)
    assert (refusing.moved, refusing.ended) == ([], ["provider_refused"])


def test_a_refused_message_moves_whole_even_to_a_provider_that_is_down():
    refusing = Connection([message(data=THREE_PARTS)]).submit(*[Status.SUBMIT_FAILED] * 3)
    assert (refusing.moved, refusing.ended) == ([("backup.normal", 0)], [])
    assert decode_message(refusing.backlog.writes[0][2]).refused_by == ("acme",)


def test_a_message_does_not_return_to_a_provider_that_refused_it():
    refusing = Connection([message(refused_by=("backup",))], backup=[0]).submit(Status.SUBMIT_FAILED)
    assert (refusing.moved, refusing.ended) == ([], ["provider_refused"])


def test_a_removed_providers_messages_follow_the_new_routes_or_are_rejected():
    entries = provider("backup"), route(providers=("backup",), prefix="44")
    removed = Connection([message(), message("us", destination="15550100")], entries).sweep()
    assert (removed.moved, removed.ended, removed.queue.position) == ([("backup.normal", 0)], ["no_route"], 2)


def test_a_message_that_a_crashed_owner_may_have_sent_says_so_when_it_moves_on():
    connection = Connection([message("before"), message("after", accepted_at=NOW_MS + 1)], backup=[0])
    connection.failover.check.doubt = Doubt(provider(), taken_over_ms=NOW_MS, left_open=0)
    events = connection.sweep(NOW_MS + 1).backlog.events
    assert len(connection.backlog.writes) == 2
    assert [event.summary.id for event in events if event.event == "in doubt"] == ["before"]
