"""How an application's response to a reply becomes messages to the handset, by callback style. No I/O, no clock."""

from collections.abc import Callable

from gateway.delivery.calls import Result
from gateway.ingress.admission import Submission
from gateway.ingress.answers.twiml import read_twiml
from gateway.model import twilio
from gateway.model.config import Customer
from gateway.model.records import Message

# Gets the reply, the response to its call, the customer and the time. Raises ValueError, with words for the timeline,
# for a response that cannot be used. Ids do not matter: the answerer gives them.
Reader = Callable[[Message, Result, Customer, int], list[Submission]]

# The style's call must have `reads_answer`. Services have their own reader, in `responses.py`.
READERS: dict[str, Reader] = {twilio.STYLE: read_twiml}
