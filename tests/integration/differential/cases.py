"""Generates the requests and replies that both gateways get. A case is known by the last digits of its handsets."""

import random
from typing import NamedTuple
from urllib.parse import quote, urlencode
from xml.sax.saxutils import escape

from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Reaction

PASSWORDS = {"-shop": "shop pass&word", "-pager": "pager", ".bank": "bank"}
SHORT_CODE = "61234"
PORTS = b"\x06\x05\x04\x0b\x84\x23\xf0"

# What a provider does, by the digit before a case's number.
REACTIONS = (
    *[Reaction()] * 3,
    Reaction(receipts=("UNDELIV",)),
    Reaction(receipts=("EXPIRED",)),
    Reaction(receipts=("REJECTD",)),
    Reaction(receipts=("ACCEPTD", "DELIVRD")),
    Reaction(receipts=("UNKNOWN",)),
    Reaction(status=0x0B),
    Reaction(status=0x45),
)
_GSM = "abcdefgh XYZ 0123 &+=%?#/:;@£$é_"
_REPORT = (
    "/report?to=%p&from=%P&q=%q&Q=%Q&type=%d&text=%A&a=%a&k=%k&s=%s&r=%r&smsc=%i&id=%F&user=%n&c=%c&C=%C&m=%m&M=%M"
    "&O=%O&u=%u&B=%B&f=%f&v=%v&V=%V&uuid=%I&t=%t&T=%T&percent=%%25&space=a%20b"
)
_GOOD = {
    "mclass": ("0", "1", "2", "3", "-1", "flash"),
    "alt-dcs": ("0", "1"),
    "pid": ("0", "64", "65x"),
    "rpi": ("0", "1", "2"),
    "priority": ("0", "1", "3", ""),
    "validity": ("10", "1440", "-1"),
    "binfo": ("CMT", "premium"),
    "account": ("sales", "a" * 64),
    "meta-data": ("?smpp?entity=1201%2F5&campaign=258&other=1", "nonsense"),
}
_BAD = {
    "mclass": "4", "pid": "256", "rpi": "3", "alt-dcs": "2", "mwi": "8", "coding": "3", "compress": "2",
    "validity": "-2", "deferred": "-5", "priority": "4", "dlr-mask": "67", "dlr-url": "ftp://example.org/",
    "udh": b"\x05\x00\x03", "account": "a[1]", "charset": "no-such-charset", "from": "", "to": "", "password": "wrong",
}  # fmt: skip
_XML_PATHS = {
    "username": "from/username", "password": "from/password", "from": "oa/number", "coding": "dcs/coding",
    "dlr-mask": "statusrequest/dlr-mask", "dlr-url": "statusrequest/dlr-url", "smsc": "smsc", "text": "ud",
}  # fmt: skip


class Request(NamedTuple):
    method: str
    query: str
    headers: dict
    body: bytes


def handset(number, reaction=0, which=0):
    return f"4477{which}{reaction}{number:06}"


def case_of(address):
    return int(address[-6:])


def reaction_to(address):
    return REACTIONS[int(address[-7])]


def get(fields):
    return Request("GET", urlencode(fields), {}, b"")


def _post(fields):
    text, charset, header = fields.pop("text"), fields.pop("charset", None), fields.pop("udh", None)
    default = "utf-16be" if fields.get("coding") == "2" else "utf-8"
    is_binary = fields.get("coding", "1" if header else "0") == "1"
    kind = "application/octet-stream" if is_binary else f"text/plain; charset={charset or default}"
    headers = {f"X-Kannel-{name}": value for name, value in fields.items()} | {"Content-Type": kind}
    return Request("POST", "", headers | ({"X-Kannel-UDH": quote(header)} if header else {}), text)


def _xml(fields):
    groups = {}
    for name, path in _XML_PATHS.items():
        if name in fields:
            *group, tag = path.split("/")
            value = quote(fields[name]) if name == "text" else escape(fields[name])
            groups["".join(group)] = groups.get("".join(group), "") + f"<{tag}>{value}</{tag}>"
    body = "".join(f"<{group}>{inner}</{group}>" if group else inner for group, inner in groups.items())
    body += "".join(f"<da><number>{number}</number></da>" for number in fields["to"].split())
    return Request("POST", "", {"Content-Type": "text/xml"}, f"<message><submit>{body}</submit></message>".encode())


def _text(chance):
    def words(alphabet, *lengths):
        return "".join(chance.choices(alphabet, k=chance.choice(lengths)))

    unicode = words("Привет 你好 abc", 1, 70, 71, 150)
    return chance.choice(
        [
            *[{"text": words(_GSM, 1, 20, 160, 161, 400).encode()}] * 4,
            {"text": words(_GSM + "{}[]€~", 5, 75).encode(), "charset": "UTF-8", "coding": "0"},
            {"text": words("café ñü", 12).encode("latin-1"), "charset": chance.choice(("ISO-8859-1", "windows-1252"))},
            {"text": unicode.encode(), "coding": "2", "charset": chance.choice(("utf8", "UTF-8"))},
            {"text": unicode.encode("utf-16-be"), "coding": "2"},
            {"text": chance.randbytes(chance.choice((1, 140, 200))), "coding": "1"},
            {"text": chance.randbytes(20), "udh": PORTS},
            {"text": b"a part", "udh": b"\x05\x00\x03\x2a\x02\x01", "coding": "0"},
            {"text": chance.choice((b"", b"Call 121")), "mwi": chance.choice("01457")},
            {"text": b"packed", "compress": "1"},
        ]
    )


def request(number, seed, tag, application):
    """The same for both gateways, but for the address of their application."""
    chance = random.Random(f"{seed}/{number}")
    user = chance.choice(("-shop", "-shop", "-pager", ".bank"))
    text = _text(chance)
    # What a gateway does when only some parts are refused is its own matter.
    to = handset(number, chance.randrange(len(REACTIONS) - 2 * (len(text["text"]) > 60)))
    to = chance.choice((to, to, to, f"+{to}", f"00{to}", f"{to} {handset(number, which=1)} {to} 12x", f"99{to}"))
    sender = chance.choice((SHORT_CODE, "Shop", "My Shop", "+447700900999", "447700900999"))
    fields = {"username": tag + user, "password": PASSWORDS[user], "to": to, "from": sender} | text
    if user == "-pager" and chance.random() < 0.5:
        del fields["from"]
    if chance.random() < 0.8:
        fields["dlr-mask"] = chance.choice(("1", "2", "3", "7", "8", "16", "19", "24", "27", "31", "31", "63"))
        fields |= {} if user == "-pager" else {"dlr-url": application + _REPORT}
    if chance.random() < 0.2:
        fields["smsc"] = chance.choice((f"{tag}-second", f"{tag}-main", "unknown"))
    way = chance.choice(("get", "get", "get", "old", "post", "xml"))
    if way == "xml" and text.keys() == {"text"}:
        return _xml(fields)
    fields |= {name: chance.choice(values) for name, values in _GOOD.items() if chance.random() < 0.15}
    if way == "post":
        return _post(fields)
    if chance.random() < 0.2:
        # Two faults show which is checked first. Each wrong password is answered later, so those are few.
        fields |= dict(chance.sample(sorted(_BAD.items()), chance.choice((1, 2))))
    old = {"username": "user", "password": "pass", "dlr-mask": "dlrmask", "dlr-url": "dlrurl"} if way == "old" else {}
    return get({old.get(name, name): value for name, value in fields.items()})


def reply(number, seed):
    """The PDUs of one message from a handset."""
    chance = random.Random(f"{seed}/{number}")
    long = " ".join(chance.choices(("one", "two", "three&four", "5%"), k=60))
    texts = (
        "info",
        "HELP",
        "aide",
        "order tea",
        "Order  2+2 cups of   tea",
        "order long",
        "hi there",
        "Привет мир",
        long,
    )
    return text_messages(handset(number), SHORT_CODE, chance.choice(texts), number % 256)
