"""The native API's routes by which a customer reads, imports and exports its opt-out list."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import islice
from typing import Final, Protocol
from urllib.parse import parse_qsl, unquote

import msgspec

from gateway.billing.records import DAY_MS
from gateway.ingress.http.authentication import confirm_login, is_logged_in, log_in_by_basic
from gateway.ingress.http.dialect import MAX_BODY_BYTES, SMALL_BODY_BYTES, Answer, Problem, Reply, Request
from gateway.ingress.http.opt_out_bodies import MAX_NUMBERS, NewOptOuts, OptedOut, OptOutPage, OptOutsAdded
from gateway.ingress.http.problems import SEE_ROUTES, problem_answer, wrong_method
from gateway.ingress.intake import Intake
from gateway.ingress.logins import Logins
from gateway.ingress.sharing import Semaphores, Slices, Steps
from gateway.model.errors import OperatorError
from gateway.model.handsets import home_country
from gateway.model.numbers import BadNumber
from gateway.model.opt_outs import EMPTY, Change, NumberList, OptOut, list_of
from gateway.registry.opt_out_files import CSV_HEADER, Reading, csv_lines, read_number, read_numbers
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log
from gateway.runtime.sheets import csv_sheets

MAX_EXPORTED: Final = 100_000  # numbers in one answer as CSV
MAX_WAITING: Final = 20  # changes of one customer at one node
# For one customer at one node. A starting node reads a week's removals, so they must be bounded like the list itself.
MAX_REMOVALS_A_DAY: Final = 50_000
MAX_PERCENT: Final = 20  # of the time, in which a node reads one customer's numbers
_USUAL_PAGE = 1000
_LIST, _CSV = b"/v1/opt-outs", b"/v1/opt-outs.csv"
_METHODS = {_LIST: (b"GET", b"POST"), _CSV: (b"GET",)}
_METHODS_OF_A_NUMBER = (b"GET", b"DELETE")
_MAX_DETAIL = 300
_json = msgspec.json.Encoder().encode


class Lists(Protocol):
    """A node's way to change the lists. Each method raises OperatorError if Kafka does not answer."""

    async def catch_up(self) -> None:
        """Returns once the node's lists have all that was stored before, by any node."""

    async def store(self, name: str, changes: Sequence[Change]) -> None:
        """Returns once Kafka has the changes, and the node's lists too."""


class OptOutApi:
    """The dialect of /v1/opt-outs. It reads from the node's memory, and needs no database."""

    prefixes = (_LIST,)
    headers = (b"authorization", b"content-type")
    spell = staticmethod(problem_answer)

    def __init__(self, intake: Intake, logins: Logins, lists: Lists) -> None:
        self._intake, self._logins, self._lists, self._opt_outs = intake, logins, lists, intake.live.opt_outs
        self._slices, self._changing, self._parsing = Slices(), Semaphores(1), asyncio.Lock()
        self._day, self._removals = 0, Counter[str]()

    async def screen(self, request: Request) -> int:
        if request.path not in _METHODS and request.path.rpartition(b"/")[0] != _LIST:
            raise Problem(404, "no_such_route", SEE_ROUTES)
        if not _is_allowed(request):
            request.public = True
            return SMALL_BODY_BYTES
        if not is_logged_in(self._logins, request, request.headers.get(b"authorization")):
            await log_in_by_basic(self._logins, request)
        return MAX_BODY_BYTES if request.method == b"POST" else SMALL_BODY_BYTES

    async def handle(self, request: Request, reply: Reply) -> None:
        if not _is_allowed(request):
            reply(wrong_method(b", ".join(_METHODS.get(request.path, _METHODS_OF_A_NUMBER))))
            return
        customer = confirm_login(self._logins, request)
        name = list_of(customer.name, request.generation)
        if request.method == b"POST":
            reply(Answer(status=200, body=_json(await self._add(request, name))))
        elif request.method == b"DELETE":
            reply(Answer(status=200, body=_json(await self._remove(request, name))))
        elif request.path not in _METHODS:
            reply(Answer(status=200, body=_json(self._find(request, name))))
        else:
            steps = (_export if request.path == _CSV else _page)(self._opt_outs.named(name), request.query, reply)
            if rest := self._slices.run(customer.name, steps, request.charge):
                await rest

    def _find(self, request: Request, name: str) -> OptedOut:
        spellings = _spellings(request)
        if own := next(filter(None, map(self._opt_outs.named(name).get, spellings)), None):
            return OptedOut.of(own)
        if barred := next(filter(None, map((self._opt_outs.for_all or EMPTY).get, spellings)), None):
            return OptedOut.of(barred, "operator")
        raise Problem(404, "not_opted_out", "This number has not opted out.")

    async def _add(self, request: Request, name: str) -> OptOutsAdded:
        customer = request.customer
        if not customer.opt_out:
            raise Problem(422, "opt_out_off", "Opt-out is off for this account, so its list would stop nothing.")
        async with self._turn(request):
            entries = await self._entries_of(request)
            await self._lists.catch_up()
            listed = self._opt_outs.named(name)
            new = await asyncio.to_thread(lambda: [entry for entry in entries.items() if entry[0] not in listed])
            if new and (size := listed.count + len(new)) > customer.max_opt_outs:
                detail = f"The list would have {size:,} numbers; the limit is {customer.max_opt_outs:,}."
                raise Problem(422, "list_full", detail)
            await self._store(request, name, new, "added")
            return OptOutsAdded(added=len(new), total=self._opt_outs.named(name).count)

    async def _entries_of(self, request: Request) -> dict[str, OptOut]:
        """Reading a file or national numbers is slow, so a thread does it, and for one request at a time.

        The thread competes with the event loop, so the customer then waits, in its turn, in proportion.
        """
        await self._parsing.acquire()
        started = monotonic()
        try:
            return await asyncio.to_thread(_read_body, request, wall_ms())
        finally:
            self._parsing.release()
            await asyncio.sleep((monotonic() - started) * (100 / MAX_PERCENT - 1))

    async def _remove(self, request: Request, name: str) -> OptedOut:
        if self._day != (today := wall_ms() // DAY_MS):
            self._day, self._removals = today, Counter()
        if self._removals[name] >= MAX_REMOVALS_A_DAY:
            detail = f"At most {MAX_REMOVALS_A_DAY:,} numbers can be taken off in a day."
            raise Problem(429, "too_many_changes", detail, retry_after_s=(DAY_MS - wall_ms() % DAY_MS) // 1000 + 1)
        async with self._turn(request):
            await self._lists.catch_up()
            found = self._find(request, name)
            if found.list == "operator":
                raise Problem(
                    404, "not_opted_out", "This number is only on the operator's list, which you cannot change."
                )
            self._removals[name] += 1
            own = self._opt_outs.named(name)
            await self._store(request, name, [(one, None) for one in _spellings(request) if one in own], "removed")
            return found

    @asynccontextmanager
    async def _turn(self, request: Request) -> AsyncIterator[None]:
        """A customer's changes are made one after another, so that each sees those before it."""
        if self._changing.users(request.customer.name) >= MAX_WAITING:
            raise Problem(429, "too_many_changes", f"{MAX_WAITING} changes of your list are waiting.", retry_after_s=1)
        if self._intake.full_disk:
            raise Problem(503, "disk_full", f"Nothing was stored: {self._intake.full_disk}.", retry_after_s=30)
        try:
            async with self._changing.hold(request.customer.name):
                yield
        except OperatorError as error:
            raise Problem(503, "unavailable", f"{error} It is safe to repeat the request.", retry_after_s=1) from None

    async def _store(self, request: Request, name: str, changes: Sequence[Change], what: str) -> None:
        if changes:
            await self._lists.store(name, changes)
            customer = request.customer.name
            metrics.OPT_OUT_CHANGES.labels(customer, what).inc(len(changes))
            log.info(f"a customer {what} opt-outs", customer=customer, address=request.address, count=len(changes))


def _is_allowed(request: Request) -> bool:
    method = b"GET" if request.method == b"HEAD" else request.method
    return method in _METHODS.get(request.path, _METHODS_OF_A_NUMBER)


def _spellings(request: Request) -> list[str]:
    """Of the number in the path. Bare digits are also sought as they are, since a provider may have given them so."""
    typed = unquote(request.path.rpartition(b"/")[2].decode("latin-1"))
    found = [typed] if typed.isdecimal() else []
    try:
        return list(dict.fromkeys([read_number(typed, home_country(request.customer)), *found]))
    except BadNumber as error:
        if found:
            return found
        raise Problem(422, "invalid_request", f"The number is not usable: {error}.") from None


def _read_body(request: Request, now_ms: int) -> dict[str, OptOut]:
    country = home_country(request.customer)
    if request.headers.get(b"content-type", b"").lower().startswith(b"text/csv"):
        advice = "Send only one of them."
        reading = Reading(now_ms=now_ms, most=MAX_NUMBERS, country=country, origin="customer", how_to_choose=advice)
        try:
            found = read_numbers(csv_sheets(request.body.decode(errors="replace"), "The body"), reading)
        except OperatorError as error:
            raise Problem(422, "invalid_request", str(error)) from None
        if found.unreadable:
            raise Problem(422, "invalid_request", f"Nothing was added: {found.unreadable[0]}.")
        return found.entries
    try:
        typed = msgspec.json.decode(request.body, type=NewOptOuts).numbers
    except msgspec.ValidationError as error:
        raise Problem(422, "invalid_request", str(error)[:_MAX_DETAIL]) from None
    except (ValueError, RecursionError) as error:
        raise Problem(400, "invalid_json", f"The body must be JSON in UTF-8, or be sent as text/csv: {error}") from None
    entry, entries = OptOut(at=now_ms, origin="customer"), {}
    for at, one in enumerate(typed):
        try:
            entries[read_number(one, country)] = entry
        except BadNumber as error:
            raise Problem(422, "invalid_request", f"Nothing was added: numbers[{at}]: {error}.") from None
    return entries


def _page(numbers: NumberList, query: bytes, reply: Reply) -> Steps:
    given = dict(parse_qsl(query.decode("latin-1")))
    cursor, limit = given.pop("cursor", ""), given.pop("limit", str(_USUAL_PAGE))
    if given or not re.fullmatch("[0-9]{0,20} [0-9]{1,5}", f"{cursor} {limit}") or not 1 <= int(limit) <= MAX_NUMBERS:
        detail = f"Give only `limit`, from 1 to {MAX_NUMBERS}, and as `cursor` the `next` of the page before."
        raise Problem(422, "invalid_request", detail)
    rest, found = numbers.after(cursor), []
    for one in islice(rest, int(limit)):
        found.append(OptedOut.of(one))
        cursor = one.number
        yield
    page = OptOutPage(opt_outs=found, total=numbers.count, next=cursor if next(rest, None) else None)
    reply(Answer(status=200, body=_json(page)))


def _export(numbers: NumberList, query: bytes, reply: Reply) -> Steps:
    if query:
        raise Problem(422, "invalid_request", "This route takes no parameters.")
    if numbers.count > MAX_EXPORTED:
        detail = f"The list has more than {MAX_EXPORTED:,} numbers. Read it in pages from /v1/opt-outs."
        raise Problem(422, "list_too_long", detail)
    body = bytearray(CSV_HEADER.encode())
    for line in csv_lines(numbers.after()):
        body += line.encode()
        yield
    reply(Answer(status=200, body=bytes(body), headers=b"content-type: text/csv; charset=utf-8\r\n"))
