"""How a simulated provider behaves and misbehaves."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gateway.simulator.quirks import RECEIPT_FORMS, Demands
from gateway.smpp.constants import Status


@dataclass(frozen=True)
class Reaction:
    """What the simulated provider does with one submit. Times run from the submit's arrival."""

    status: int = 0
    answer_s: float = 0
    hang_up: bool = False
    receipts: tuple[str, ...] = ("DELIVRD",)
    receipt_s: float = 0
    receipt_form: str = "usual"  # one of RECEIPT_FORMS
    intermediate: tuple[str, ...] = ()  # states that are reported first, with esm_class 0x20
    id: str = ""  # to give the message, instead of a new one


MISBEHAVIOURS: dict[str, dict[str, Any]] = {
    "throttle": {"status": Status.THROTTLED},
    "system-error": {"status": Status.SYSTEM_ERROR},
    "refuse": {"status": Status.SUBMIT_FAILED},
    "slow-answer": {"answer_s": 20, "receipt_s": 20},
    "no-answer": {"answer_s": math.inf},
    "hang-up": {"hang_up": True},
    "undelivered": {"receipts": ("UNDELIV",)},
    "no-receipt": {"receipts": ()},
    "early-receipt": {"answer_s": 2, "receipt_s": 0},
    "repeated-receipts": {"receipts": ("ACCEPTD", "DELIVRD", "ENROUTE", "DELIVRD")},
    "intermediate-failure": {"intermediate": ("UNDELIV",)},
    "own-state": {"receipts": ("NOCRED",)},
    "accepted-only": {"receipts": ("ACCEPTD",)},
    "same-id": {"id": "1001"},
    **{f"{form}-receipt": {"receipt_form": form} for form in RECEIPT_FORMS if form != "usual"},
}


@dataclass(frozen=True)
class Habits:
    """The settings of a simulated provider: its login, limits, delays and misbehaviours."""

    system_id: str | None = None  # None accepts any
    password: str | None = None
    binds: int | None = None
    rate: int | None = None  # submits in any one second, over all binds
    delay_s: float = 0
    receipts: bool = True
    receipt_delay_s: float = 0
    receipt_ids: str = "same"
    reports: str = "all"  # or only the "first" or the "last" part of a message
    country_code: str = ""  # numbers under it are national in its receipts and replies: 0, and the rest
    demands: Demands | None = None
    echo: bool = False  # the handset replies with what it got
    misbehaviours: tuple[str, ...] = ()  # in turn, at every `every`th submit
    every: int = 10
    silence_s: float = 60  # a bind that says nothing for this long is dropped
    linger_s: float = 0  # how long a bind that was dropped without unbind still counts

    @cached_property
    def _usual(self) -> Reaction:
        receipts = ("DELIVRD",) if self.receipts else ()
        return Reaction(answer_s=self.delay_s, receipts=receipts, receipt_s=self.delay_s + self.receipt_delay_s)

    def reaction(self, number: int) -> Reaction:
        if not self.misbehaviours or number % self.every:
            return self._usual
        turn = (number // self.every - 1) % len(self.misbehaviours)
        return replace(self._usual, **MISBEHAVIOURS[self.misbehaviours[turn]])
