"""Places holds and releases them. Each function is safe to repeat, and raises OperatorError."""

from msgspec import structs

from gateway.kafka.blocking import Kafka
from gateway.model.bulk_orders import Hold, HoldRelease
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.model.records import Message
from gateway.model.selections import Selection
from gateway.operations.census import Census, Place, take_census
from gateway.operations.orders import check_order, store_orders, stored_orders
from gateway.operations.selecting import Filters, read_selection
from gateway.registry.store import published_config
from gateway.runtime.clock import wall_ms

# Each message that could be held is compared with the holds on its customer, and with those that name none.
MAX_HOLDS = 1000  # in force
MAX_HOLDS_OF_ONE = 100  # of those, for one customer, or for none
MAX_RELEASES = 50  # of parts of one hold


def holds_in_force(kafka: Kafka) -> list[Hold]:
    return [order for order in stored_orders(kafka) if isinstance(order, Hold) and order.is_in_force]


def hold_slice(
    kafka: Kafka, customer: str, *, country: str | None = None, prefix: str | None = None, reason: str, author: str
) -> Hold:
    """Holds what a customer has queued and will send, or only that to a country or prefix, until it is released."""
    selection = read_selection(published_config(kafka), Filters(customer=customer, country=country, prefix=prefix))
    return place_hold(kafka, selection, reason, author)


def place_hold(kafka: Kafka, selection: Selection, reason: str, author: str) -> Hold:
    """Returns the new hold once it is stored, or else the one that already holds just this selection."""
    check_order(kafka, author, reason)
    holds, now_ms = holds_in_force(kafka), wall_ms()
    if same := next((hold for hold in holds if hold.selection == selection and not hold.releases), None):
        return same
    if len(holds) >= MAX_HOLDS or sum(h.selection.customer == selection.customer for h in holds) >= MAX_HOLDS_OF_ONE:
        raise OperatorError(
            f"At most {MAX_HOLDS:,} holds can be in force, and {MAX_HOLDS_OF_ONE} for one customer. "
            "Release some: see `heliograph holds`."
        )
    hold = Hold(id=new_id(now_ms), selection=selection, at=now_ms, author=author, reason=reason)
    store_orders(kafka, hold)
    return hold


def holds_to_release(kafka: Kafka, hold_id: str | None, selection: Selection | None) -> list[Hold]:
    """The holds in force that have this id and may have messages of this selection. None stands for any."""
    holds = [order for order in stored_orders(kafka) if isinstance(order, Hold) and hold_id in (None, order.id)]
    if hold_id is not None and not holds:
        raise OperatorError(f"No hold has the id {hold_id}. See `heliograph holds`.")
    return [hold for hold in holds if hold.is_in_force and (selection is None or _still_holds(hold, selection))]


def count_held(kafka: Kafka, holds: list[Hold], selection: Selection | None = None) -> Census[str]:
    """What each of these holds has of the selection, by the hold's id."""
    ids = {hold.id for hold in holds}

    def hold_of(place: Place, message: Message) -> str | None:
        is_selected = place.stage == "hold" and (selection is None or selection.has(message, place.provider))
        return message.held.hold if message.held and message.held.hold in ids and is_selected else None

    return take_census(kafka, published_config(kafka), hold_of) if holds else Census()


def release(kafka: Kafka, hold_ids: list[str], selection: Selection | None, author: str) -> list[Hold]:
    """Ends these holds for the selection's messages, or for all. Returns those that it changed, as they now are."""
    check_order(kafka, author)
    changed, now_ms = [], wall_ms()
    for hold in holds_to_release(kafka, None, selection):
        if hold.id in hold_ids:
            part = None if selection is None or selection.includes(hold.selection) else selection
            if part is not None and len(hold.releases) >= MAX_RELEASES:
                raise OperatorError(f"Hold {hold.id} has had {MAX_RELEASES} partial releases. Release all of it.")
            latest = HoldRelease(selection=part, at=now_ms, author=author)
            changed.append(structs.replace(hold, releases=(*hold.releases, latest)))
    store_orders(kafka, *changed)
    return changed


def _still_holds(hold: Hold, selection: Selection) -> bool:
    is_released = any(one.selection is None or one.selection.includes(selection) for one in hold.releases)
    return not (is_released or selection.excludes(hold.selection))
