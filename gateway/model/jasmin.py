"""What Jasmin's dialect puts on a message for its callbacks."""

from typing import Final

from gateway.model.records import DELIVERED, FAILED, NOT_TAKEN, PENDING, TAKEN, UNREPORTED

# A message's `callback_style`. Its `Reporting.echo` is the dlr-level and the dlr-method.
STYLE: Final = "jasmin"
BATCH_STYLE: Final = "jasmin-batch"

# Jasmin tells level 2 nothing of a message that is refused, or gets no receipt. We do, so that every message ends.
_OUTCOMES = DELIVERED | FAILED | PENDING | NOT_TAKEN | UNREPORTED
STAGES_OF_LEVEL: Final = {"1": TAKEN | NOT_TAKEN, "2": _OUTCOMES, "3": TAKEN | _OUTCOMES}
