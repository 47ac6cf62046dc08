"""The entries under a customer's `services`: which replies each takes, and what is done with them."""

import codecs
import contextlib
import unicodedata
from typing import Annotated, Final

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from gateway.model.escape_codes import UrlPattern
from gateway.model.keys import Digits, Name
from gateway.model.patterns import Pattern
from gateway.model.senders import Sender

MAX_SERVICES: Final = 1000  # of one customer
MAX_PATTERNS: Final = 50  # among them; each is tried in turn, while keywords are looked up
MAX_KEYWORD: Final = 60
MAX_LISTED: Final = 100  # aliases, providers or prefixes of one service
MAX_TEXT: Final = 2000


def folded(text: str) -> str:
    """The form in which keywords are compared: one letter case, and single spaces between words."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _keyword(value: str) -> str:
    if not value.strip():
        raise ValueError("a keyword needs a letter or a digit; leave it out for the default service")
    return value.strip()


def _charset(value: str) -> str:
    """Python also has codecs that are no character sets, and some of those take quadratic time."""
    with contextlib.suppress(LookupError, ValueError):
        if codecs.lookup(value).name not in ("punycode", "idna") and b"abcd".decode(value, "replace"):
            return value
    raise ValueError(f"{value!r} is not a known character set; write one such as utf-8 or iso-8859-1")


Keyword = Annotated[str, Field(max_length=MAX_KEYWORD), AfterValidator(_keyword)]
Prefixes = Annotated[tuple[Digits, ...], Field(max_length=MAX_LISTED)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
_Printable = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]


class Service(BaseModel):
    """One rule for a customer's replies. With neither `keyword` nor `pattern` it is a default, which is tried last."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    name: _Printable = ""

    # Which replies it takes.
    keyword: Keyword | None = None
    aliases: Annotated[tuple[Keyword, ...], Field(max_length=MAX_LISTED)] = ()
    whole_word: bool = True  # if not, INFO also takes INFORMATION, as in Kannel
    pattern: Pattern | None = None
    catch_all: bool = True  # if not, the reply must have one more word for each %s and %S, or more with %r or %a
    providers: Annotated[tuple[_Printable, ...], Field(max_length=MAX_LISTED)] = ()  # by name or by smsc_id
    from_prefixes: Prefixes = ()
    denied_from_prefixes: Prefixes = ()
    to_prefixes: Prefixes = ()
    denied_to_prefixes: Prefixes = ()

    # What is done with them. With none of these four, they go to the customer's webhook or binds.
    get_url: UrlPattern | None = Field(default=None, repr=False)
    post_url: UrlPattern | None = Field(default=None, repr=False)
    text: Text | None = None
    customer: Name | None = None  # who gets the reply instead, through services of its own
    also_deliver: bool = False  # a reply that `text` answers also goes to the webhook or the binds

    # The call.
    username: _Printable = ""  # with `password`, for HTTP's basic authentication
    password: str = Field(default="", max_length=1000, repr=False)  # encrypted in a snapshot
    strip_keyword: bool = False  # from the body of a POST
    send_sender: bool = True  # as X-Kannel-From
    recode: bool = True  # a UCS-2 reply is given in UTF-8

    # The answer to the handset.
    max_messages: Annotated[int, Field(ge=0, le=255)] = 5  # segments; 0 sends no answer
    concatenation: bool = True  # if not, a long answer goes as separate messages
    omit_empty: bool = True
    empty_text: Text = "<Empty reply from service provider>"  # what goes instead, unless `omit_empty`
    sender: Sender | None = None  # by default the number that the reply was sent to. As in Kannel, it is also %P
    charset: Annotated[str, Field(max_length=40), AfterValidator(_charset)] = "utf-8"  # of a response that names none
    assume_plain_text: bool = False  # a response that names no type is text, even with `accept_kannel_headers`
    accept_kannel_headers: bool = False  # X-Kannel-* in the response may set the answer's fields

    @property
    def label(self) -> str:
        """What the timeline calls it."""
        return self.name or self.keyword or self.pattern or "default"

    @property
    def url(self) -> str | None:
        return self.get_url or self.post_url

    @model_validator(mode="after")
    def _is_consistent(self) -> "Service":
        if self.keyword and self.pattern:
            raise ValueError("give a keyword or a pattern, not both")
        if self.aliases and not self.keyword:
            raise ValueError("aliases are other spellings of a keyword, so add keyword")
        actions = [key for key in ("get_url", "post_url", "text", "customer") if getattr(self, key) is not None]
        if len(actions) > 1:
            raise ValueError(f"a service does one thing; remove {actions[0]} or {actions[1]}")
        if self.also_deliver and self.text is None:
            raise ValueError("also_deliver goes with text; remove it")
        if (self.username or self.password) and not self.url:
            raise ValueError("username and password go with get_url or post_url; remove them")
        if ":" in self.username:
            raise ValueError("HTTP's basic authentication allows no colon in a username")
        return self


def _few_patterns(services: tuple[Service, ...]) -> tuple[Service, ...]:
    if sum(service.pattern is not None for service in services) > MAX_PATTERNS:
        raise ValueError(f"at most {MAX_PATTERNS} services may have a pattern; use keyword and aliases for the others")
    return services


Services = Annotated[tuple[Service, ...], Field(max_length=MAX_SERVICES), AfterValidator(_few_patterns)]
