from gateway.kafka.ranges import Stored
from gateway.model.records import encode
from gateway.operations.census import Place, Unfinished
from gateway.queues.backlog import Checkpoint
from gateway.queues.checkpoints import StoredCheckpoints
from gateway.queues.subqueues import Span, SubqueueCheckpoint


def test_checkpoints_tell_which_records_of_a_split_queue_still_wait():
    """The subqueue's checkpoint is stored first, so it may have seen more than the partition's."""
    stored = StoredCheckpoints()
    stored.add(b"q/0@1", encode(Checkpoint(frontier=8, open={1: None})))
    shop = SubqueueCheckpoint(seen_to=10, frontier=5, open={3: None}, spans=[Span(4, 7, 0), Span(9, 10, 0)], unread=3)
    stored.add(b"q/0#shop@1", encode(shop))
    queue = Unfinished(Place("provider"), stored, "q/0")

    def waiting(key):
        return [offset for offset in range(queue.start, 12) if queue.has(Stored(("q", 0), offset, key, b""))]

    assert waiting(b"shop") == [1, 3, 5, 6, 9, 10, 11]
    assert waiting(b"other") == [1, 8, 9, 10, 11]
    queue.skips_subqueues = True
    assert waiting(b"shop") == [1, 10, 11]
