"""The body of /secure/sendbatch, and the callbacks that tell of each of its messages. No I/O, no clock."""

import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct, field

from gateway.delivery.calls import form_call
from gateway.ingress.http.dialect import Problem
from gateway.ingress.http.jasmin.arguments import Arguments, from_json
from gateway.model.jasmin import BATCH_STYLE
from gateway.model.records import CustomerReceipt

MAX_MESSAGES = 10_000
MAX_VALUES = 100_000  # in one body, counted by its commas
MAX_CONTENT_BYTES = 10_000_000  # of all its messages, as one text may go to every recipient
_MAX_TO = 64  # characters of a recipient that a callback repeats


class BatchConfig(Struct):
    """The addresses to tell of each message that is taken or refused, and when to send."""

    callback_url: str | None = None
    errback_url: str | None = None
    schedule_at: str | None = None


class Batch(Struct):
    """A request's body. `globals` has the arguments of every message that does not give its own."""

    messages: list[dict[str, Any]] = field(default_factory=list)
    globals: dict[str, Any] = field(default_factory=dict)
    batch_config: BatchConfig = field(default_factory=BatchConfig)


class Unreadable(Problem):
    """A request that the REST service refuses whole. Its answer has a title beside the description."""

    def __init__(self, title: str, description: str, status: int = 412) -> None:
        super().__init__(status, "invalid_request", description)
        self.title = title


def decode_body(body: bytes, kind: Any) -> Any:
    """Raises Unreadable."""
    if body.count(b",") + body.count(b"[") + body.count(b"{") > MAX_VALUES:
        raise Unreadable("Request too large", f"The body has more than {MAX_VALUES} values.", 413)
    try:
        return msgspec.json.decode(body, type=kind)
    except (ValueError, RecursionError) as error:
        raise Unreadable("Cannot parse JSON data", f"Got unparseable json data: {str(error)[:200]}") from None


def with_hyphens(arguments: Arguments) -> Arguments:
    """The REST service takes dlr_url for dlr-url, and the login from the header alone."""
    return {
        name if name == "custom_tlvs" else name.replace("_", "-"): value
        for name, value in arguments.items()
        if name not in ("username", "password")
    }


def messages_of(batch: Batch) -> Iterator[Arguments]:
    """The arguments of each message, with one recipient each. Raises Problem beyond a limit."""
    count = size = 0
    shared = with_hyphens(from_json(batch.globals | {"to": None}))
    for given in batch.messages:
        arguments = shared | with_hyphens(from_json(given | {"to": None}))
        to, length = given.get("to", batch.globals.get("to")), sum(map(len, arguments.values()))
        for recipient in to if isinstance(to, list) and to else [to]:
            count, size = count + 1, size + length
            if count > MAX_MESSAGES or size > MAX_CONTENT_BYTES:
                limits = f"A batch has at most {MAX_MESSAGES} messages, of {MAX_CONTENT_BYTES} bytes together."
                raise Unreadable("Request too large", limits, 413)
            yield arguments | from_json({"to": recipient})


def delay_s(schedule_at: str | None, now_ms: int) -> int:
    """From a time in UTC, or a number of seconds. Raises Unreadable."""
    if schedule_at is None:
        return 0
    if re.fullmatch(r"[0-9]{1,9}s", schedule_at):
        return int(schedule_at[:-1])
    try:
        at = datetime.strptime(schedule_at[:40], "%Y-%m-%d %H:%M:%S").replace(tzinfo=UTC)
    except ValueError:
        advice = f"Got unknown format: {schedule_at[:40]}, correct formats are 'YYYY-MM-DD hh:mm:ss' or 600s"
        raise Unreadable("Cannot parse scheduled_at value", advice) from None
    if at.timestamp() * 1000 < now_ms:
        raise Unreadable("Cannot schedule batch in past date", f"Invalid past date given: {schedule_at}")
    return math.ceil(at.timestamp() - now_ms / 1000)


def batch_callback(
    url: str, batch_id: str, to: bytes, *, id_: str, taken: bool, words: str, generation: int, now_ms: int
) -> CustomerReceipt:
    """A delivery whose address already holds all that it tells.

    It is not final, so that a tracker that reads deliveries after a restore does not take it for an outcome.
    """
    fields: dict[str, str | bytes] = {"batchId": batch_id, "to": to[:_MAX_TO], "status": "1" if taken else "0"}
    return CustomerReceipt(
        id=id_,
        source="",
        destination=to[:_MAX_TO].decode(errors="replace"),
        status="unknown",
        error="",
        detail=words,
        accepted_at=now_ms,
        done_at=now_ms,
        callback=form_call("GET", url, fields | {"statusText": words}).url,
        callback_style=BATCH_STYLE,
        generation=generation,
        is_final=False,
    )
