"""Turns the refunds that a batch of events has made due into records for the account log. No I/O."""

from collections.abc import Sequence

from gateway.billing.records import Refund
from gateway.billing.refunds import event_stamp, refund_for
from gateway.model.records import Ended, Event
from gateway.tracking.row_keys import id_of


def stamped_refunds(due: Sequence[tuple[Ended, int]], records: Sequence[tuple[int, int, list[Event]]]) -> list[Refund]:
    """In the order of their stamps. `records` has the batch's events as they were read, with partition and offset."""
    segments = {id(event): count for event, count in due}
    refunds = []
    for partition, offset, events in records if due else ():
        for place, event in enumerate(events):
            if id(event) in segments and isinstance(event, Ended):
                refunds.append(refund := refund_for(event, id_of(event.summary.id), segments[id(event)]))
                refund.stamp = event_stamp(partition, offset, place)
    return refunds
