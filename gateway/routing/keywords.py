"""Finds the service that takes a reply. No I/O, no clock."""

import re
from collections.abc import Iterator

from gateway.model.config import Config
from gateway.model.conversion import text_of
from gateway.model.numbers import digits_of
from gateway.model.patterns import compiled
from gateway.model.records import Message
from gateway.model.services import MAX_KEYWORD, Service, folded

MATCHED_CHARACTERS = 2000  # of a reply, from its beginning


def readable_text(reply: Message) -> str:
    """What keywords are sought in. A binary reply is read as Latin-1, since some handsets label text so."""
    text = text_of(reply)
    return (reply.body.decode("latin-1") if text is None else text)[:MATCHED_CHARACTERS]


class Keywords:
    """One customer's services, compiled for look-up."""

    def __init__(self, services: tuple[Service, ...], config: Config) -> None:
        self._services, self._config = services, config
        self._by_keyword: dict[str, list[int]] = {}
        for at, service in enumerate(services):
            for keyword in (service.keyword, *service.aliases) if service.keyword else ():
                self._by_keyword.setdefault(folded(keyword), []).append(at)
        self._lengths = sorted({len(keyword) for keyword in self._by_keyword}, reverse=True)
        self._patterns = {at: compiled(service.pattern) for at, service in enumerate(services) if service.pattern}
        self._defaults = [service for service in services if not (service.keyword or service.pattern)]
        # Those who share this customer's numbers, in the order of the list.
        self.other_customers = tuple(dict.fromkeys(service.customer for service in services if service.customer))

    def find(self, reply: Message, text: str) -> Service | None:
        """The first in the list that takes the reply, and else the first default that does."""
        by_keyword = {at for at, _ in self._keywords_in(text)}
        for at in sorted(by_keyword | self._patterns.keys()):
            service = self._services[at]
            if not (self._allows(service, reply) and (service.catch_all or _has_its_words(service, text))):
                continue
            if at in by_keyword or self._patterns[at].search(text):
                return service
        return next((service for service in self._defaults if self._allows(service, reply)), None)

    def customer_named_by(self, text: str) -> tuple[str, str] | None:
        """If the text begins with a keyword that is another customer's: that customer, and the rest of the text."""
        for at, rest in sorted(self._keywords_in(text)):
            if customer := self._services[at].customer:
                return customer, rest
        return None

    def _keywords_in(self, text: str) -> Iterator[tuple[int, str]]:
        """The place of each service with whose keyword the text begins, and the words that follow it."""
        head = folded(text.lstrip()[: 4 * MAX_KEYWORD]) if self._lengths else ""
        for length in self._lengths:
            for at in self._by_keyword.get(head[:length], ()) if length <= len(head) else ():
                if not (self._services[at].whole_word and head[length : length + 1].isalnum()):
                    yield at, head[length:]

    def _allows(self, service: Service, reply: Message) -> bool:
        link = reply.routing.provider if reply.routing else ""  # behind a provider that is a Kannel
        if service.providers and reply.provider not in service.providers and link not in service.providers:
            # A reply names its provider's account, which several providers may share.
            providers = self._config.providers.values()
            names = {n for p in providers if p.account_name == reply.provider for n in (p.name, p.smsc_id)}
            if names.isdisjoint(service.providers):
                return False
        return _passes(reply.source, service.from_prefixes, service.denied_from_prefixes) and _passes(
            reply.destination, service.to_prefixes, service.denied_to_prefixes
        )


def _passes(address: str, allowed: tuple[str, ...], denied: tuple[str, ...]) -> bool:
    digits = digits_of(address)
    return (not allowed or digits.startswith(allowed)) and not digits.startswith(denied)


def _has_its_words(service: Service, text: str) -> bool:
    """Kannel's rule for a service that is no catch-all. The body of a POST has all words, so any number will do."""
    if (pattern := service.get_url or service.text) is None:
        return True
    wanted, given = len(re.findall("%[sS]", pattern)), len(text.split()) - 1
    return given == wanted or (given > wanted and ("%r" in pattern or "%a" in pattern))


def keywords_by_customer(config: Config) -> dict[str, Keywords]:
    return {name: Keywords(c.services, config) for name, c in config.customers.items() if c.services}
