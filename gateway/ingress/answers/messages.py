"""Makes the messages of an answer. No I/O, no clock."""

from msgspec import structs

from gateway.ingress.admission import Submission
from gateway.model.addresses import ISDN
from gateway.model.records import Message, Part
from gateway.text import alphabets, splitting


def text_answer(reply: Message, text: str, now_ms: int) -> Submission:
    """A text that goes back the way that the reply came. It has no id yet, and asks for no receipt."""
    data, coding = alphabets.encode(text)
    message = Message(
        id="",
        customer=reply.customer,
        source=reply.destination,
        destination=reply.source,
        parts=(Part(ids=(), data=data),),
        accepted_at=now_ms,
        expires_at=now_ms,
        coding=coding,
        source_ton=reply.destination_ton,
        source_npi=reply.destination_npi or (ISDN if reply.destination.isdecimal() else 0),  # as Kannel answers
        destination_ton=reply.source_ton,
        destination_npi=reply.source_npi or ISDN,
        over_http=True,
    )
    return Submission(message=message)


def fitted(submission: Submission, most: int, *, concatenation: bool) -> tuple[list[Submission], bool]:
    """The answer in at most so many segments, joined or as separate messages, and whether its end was cut off.

    Raises ValueError if its header leaves no room. Of separate messages, only the first asks for receipts.
    """
    message = submission.message
    part = message.parts[0]
    joining = splitting.CONCATENATION_OCTETS if concatenation and most > 1 else 0
    # No segment holds more than 160 octets, nor fewer than half as many unless it has a long header.
    enough = part.data[: 160 * min(most + 1, splitting.MAX_SEGMENTS // 2)]
    try:
        pieces = splitting.split(part.data, message.coding, len(part.elements), joining)
    except splitting.TooLong:
        pieces = splitting.split(enough, message.coding, len(part.elements), joining)[:-1]
    is_cut = sum(map(len, pieces[:most])) < len(part.data)
    bodies = [b"".join(pieces[:most])] if concatenation else pieces[:most]
    first, *others = (structs.replace(message, parts=(structs.replace(part, data=body),)) for body in bodies)
    unreported = [
        structs.replace(
            submission,
            callback=None,
            message=structs.replace(other, receipt=0, reporting=None, callback_style="", intermediate=False),
        )
        for other in others
    ]
    return [structs.replace(submission, message=first), *unreported], is_cut
