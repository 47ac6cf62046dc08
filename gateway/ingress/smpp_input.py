"""Takes an SMPP connection's input a little at a time, so that no client can hold the event loop."""

import struct
from collections.abc import Hashable

from gateway.ingress.sharing import Turns
from gateway.runtime.link import Link
from gateway.smpp import constants as c
from gateway.smpp.session import Timers

SLICE_BYTES = 16_384  # about 200 submits, or 1,000 PDUs without a body
MAX_UNBOUND_BYTES = 32_768  # leaves room for a client that sends before it has its bind's answer
# PDUs a second that carry no traffic, such as enquire_link, shared by a customer's binds on one node.
IDLE_PDUS_A_SECOND = 20_000
_UNBOUND_SLICE_BYTES = 512  # a bind waits for one slice of each connection that has not bound
_FREE_IDLE_PDUS = 16  # in one slice
_MAX_REST_S = 10
_MULTI_HEADER = struct.pack(">II", c.SUBMIT_MULTI, 0)  # command_id and command_status


class PacedLink(Link):
    """A server's link that handles its input in slices, in turn with other clients, and does not read meanwhile."""

    def __init__(self, turns: Turns, timers: Timers) -> None:
        super().__init__(server=True, timers=timers)
        self._turns = turns
        self._unhandled = b""
        self._has_turn = False  # a slice is in line or being handled
        self._unbound_bytes = 0

    @property
    def owner(self) -> Hashable:
        """Links with the same owner share their turns. All that have not bound have one owner."""
        return None

    @property
    def siblings(self) -> int:
        """How many links the owner has."""
        return 1

    def data_received(self, data: bytes) -> None:
        if not self.session.bound:
            self._unbound_bytes += len(data)
            if self._unbound_bytes > MAX_UNBOUND_BYTES:
                self.close(f"the peer sent more than {MAX_UNBOUND_BYTES} octets without a bind")
                return
        self._unhandled += data
        if not self._has_turn and not self._is_held():
            self._has_turn = True
            self._turns.run(self.owner, self._handle_slice)
        if self._unhandled:
            super().hold_input("unhandled", True)

    def hold_input(self, reason: str, held: bool) -> None:
        super().hold_input(reason, held)
        if not held and self._unhandled:
            self._ask_for_turn()

    def _is_held(self) -> bool:
        return len(self._holds) > ("unhandled" in self._holds)

    def _ask_for_turn(self) -> None:
        if not self._has_turn and not self._is_held():
            self._has_turn = True
            self._turns.run_later(self.owner, self._handle_slice)

    def _handle_slice(self) -> None:
        session, data = self.session, self._unhandled
        if session.closed:
            self._unhandled = b""
            return
        # One submit_multi is as much work as a whole slice. A match inside a text only makes the slice shorter.
        multi_at = data.find(_MULTI_HEADER, 1, SLICE_BYTES)
        size = _UNBOUND_SLICE_BYTES if not session.bound else SLICE_BYTES if multi_at < 0 else multi_at
        self._unhandled, session.idle_pdus = data[size:], 0
        try:
            super().data_received(data[:size])
        except Exception as error:  # noqa: BLE001 (as the loop does for a protocol; the other clients' turns must go on)
            self._loop.call_exception_handler({"message": "an SMPP connection failed", "exception": error})
            self.close("our own error")
        self._has_turn = False
        if session.idle_pdus > _FREE_IDLE_PDUS:
            self.hold_input("resting", True)
            rest_s = min(_MAX_REST_S, session.idle_pdus * self.siblings / IDLE_PDUS_A_SECOND)
            self._loop.call_later(rest_s, self.hold_input, "resting", False)
        if self._unhandled:
            self._ask_for_turn()
        elif self._holds:
            super().hold_input("unhandled", False)
