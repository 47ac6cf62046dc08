"""The check of a message against the opt-out lists, for admission and for the last check. No I/O, no clock."""

from gateway.model.addresses import NATIONAL
from gateway.model.config import Customer
from gateway.model.handsets import home_country, spellings
from gateway.model.ids import answers_opt_out
from gateway.model.opt_outs import OptOuts, list_of, shown
from gateway.model.records import Message
from gateway.routing.table import Table


def opt_out_refusal(opt_outs: OptOuts, table: Table, customer: Customer | None, message: Message) -> str:
    """Why the message may not be sent, or "" if it may. It must have its class and its generation.

    `customer` is None for one that was removed, whose list still holds for the messages that it left.
    On a hot path, ask only if `customer.opt_out or opt_outs.for_all`.
    """
    own, for_all = None, opt_outs.for_all
    if customer is None or (customer.opt_out and message.traffic_class not in customer.opt_out_exempt):
        own = opt_outs.lists.get(list_of(message.customer, message.generation))
    if own is None and for_all is None:
        return ""
    address, ton = message.destination, message.destination_ton
    # Most traffic: a whole international number, with no trunk zero after its country code.
    if len(address) > 11 and address[0] > "0" and "0" not in address[2:4] and ton != NATIONAL and address.isdecimal():
        numbers: tuple[str, ...] = (address,)
    else:
        numbers = spellings(address, ton, _country_for(message, customer, table))
    if message.routing is not None and message.routing.sent_as:
        numbers += spellings(message.routing.sent_as[1], ton, None)
    for number in numbers:
        if for_all is not None and number in for_all:
            return f"{shown(number)} is on the operator's opt-out list"
        if own is not None and number in own and not answers_opt_out(message.id):
            return f"{shown(number)} has opted out"
    return ""


def _country_for(message: Message, customer: Customer | None, table: Table) -> str | None:
    """In which the recipient may be national: the customer's country, or else that of its route's providers."""
    address = message.destination
    if address[:1] == "+" or (len(address) > 10 and address[0] == "1" and message.destination_ton != NATIONAL):
        return customer.country if customer else None  # only China has national numbers like these
    if customer is not None and (country := home_country(customer)):
        return country
    if address[:1] != "0" and len(address) > 10 and message.destination_ton != NATIONAL:
        return None
    names = choice[1] if (choice := table.choose(message)) else ()
    return next(filter(None, (table.config.providers[name].country for name in names)), None)
