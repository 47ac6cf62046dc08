"""What Jasmin and Heliograph are both asked: the way, the path and the fields. jcli.txt has the users and routes."""

SHOP = {"username": "jshop", "password": "shop-pw"}
CLINIC = {"username": "jclinic", "password": "clinic-pw", "from": "Clinic"}
OPEN = {"username": "jopen", "password": "open-pw"}
BROKE = {"username": "jbroke", "password": "broke-pw"}
GONE = {"username": "jgone", "password": "gone-pw"}
MESSAGE = {"to": "$to", "content": "hello"}
LONG = "A long message. " * 20


def send(way="GET", path="/send", user=SHOP, **given):
    return way, path, user | MESSAGE | {name.replace("_", "-").rstrip("-"): value for name, value in given.items()}


def batch(*messages, user=SHOP, **config):
    config = {"callback_url": "$url", "errback_url": "$url"} | config
    return "JSON", "/secure/sendbatch", user | {"batch_config": config, "globals": MESSAGE, "messages": list(messages)}


ALIKE = [
    # First, while nothing has been charged.
    ("GET", "/balance", SHOP),
    ("GET", "/secure/balance", SHOP),
    ("GET", "/balance", CLINIC | {"from": None}),
    ("GET", "/balance", SHOP | {"password": "wrong"}),
    ("GET", "/secure/balance", SHOP | {"password": "wrong"}),
    ("GET", "/secure/balance", {}),
    ("GET", "/balance", {}),
    ("GET", "/balance", {"username": "jshop"}),
    ("GET", "/ping", {}),
    send(path="/rate"),
    send(path="/rate", content=None),
    send(path="/rate", content=LONG),
    send(path="/rate", user=CLINIC),
    send(path="/rate", to="33612345678"),
    send(path="/rate", to=None),
    send(path="/secure/rate", content=LONG),
    # Messages.
    send(),
    send("FORM"),
    send("JSON"),
    send("JSON", "/secure/send"),
    send(to="+$to"),
    send(from_="61234"),
    send(from_="+447700900999"),
    send(content=""),
    send(content="@£é€[]&=+ \n"),
    send(content=LONG),
    send(content="a" * 160),
    send(content="Да".encode("utf-16-be"), coding=8),
    send(content=("Да " * 40).encode("utf-16-be"), coding=8),
    send(content=None, hex_content="04140430", coding=8),
    send(content=None, hex_content="00ff", coding=4),
    send(content=None, hex_content="00ff", coding=2),
    send(content=None, hex_content="0041"),
    send(priority=2),
    send(validity_period=90),
    send(tags="7,8"),
    send(tags="8"),
    send(user=CLINIC),
    send(user=CLINIC, content="Your code is 1234"),
    send(user=OPEN, tags="7"),
    send(user=OPEN),
    send(content="Your code is 1234"),
    # Receipts.
    send(dlr="yes"),
    send(dlr_url="$url"),
    send(dlr_url="$url?own=1", dlr_method="get", dlr="no"),
    send(dlr_url="$url", dlr_level=1, content="refused"),
    send(dlr_url="$url", dlr_level=3, content="refused"),
    send(dlr_url="$url", dlr_level=2),
    send(dlr_url="$url", dlr_level=3),
    send(dlr_url="$url", dlr_level=3, content="absent"),
    send(dlr_url="$url", dlr_level=3, content=LONG),
    send("JSON", "/secure/send", dlr_url="$url", dlr_level=1),
    # Refusals.
    send(password="wrong"),
    send(user=GONE),
    send(user=BROKE),
    send(username=None),
    send(to=None),
    send(to="44 77"),
    send(to="33612345678"),
    send(content=None),
    send(hex_content="00"),
    send(content=None, hex_content="zz"),
    send(unknown="1"),
    send(coding=11),
    send(priority=4),
    send(sdt="tomorrow"),
    send(dlr_url="ftp://127.0.0.9/"),
    send(dlr_level=4),
    send(tags="a b"),
    send(user=CLINIC, from_="Bank"),
    send(user=CLINIC, to="33612345678"),
    send(user=CLINIC, content=LONG),
    send("JSON", "/secure/send", to=None),
    send("JSON", "/secure/send", password="wrong"),
    send("JSON", "/secure/send", user=BROKE),
    # Batches.
    batch({}),
    batch({"to": ["$to"], "content": "own", "from": "Other"}),
    batch({}, schedule_at="1s"),
    batch({}, schedule_at="2001-01-01 00:00:00"),
    batch({}, user=SHOP | {"password": "wrong"}),
    batch({"to": "33612345678"}),
    # Replies, to a number.
    ("REPLY", "61234", {"text": "Order 5 & £"}),
    ("REPLY", "61235", {"text": "hello"}),
    ("REPLY", "61235", {"text": "Да"}),
    ("REPLY", "61235", {"text": LONG}),
]

# Where we differ on purpose; docs/moving-from-jasmin.md gives the reasons.
# The request, and for Jasmin and then Heliograph: its status, the source and text of each submit, and how many calls.
PART = b"a" * 153
DIFFERENT = [
    (send(content="a" * 153 * 6), (200, [("Shop", PART)] * 5, 0), (200, [("Shop", PART)] * 6, 0)),
    (send(content="Ж"), (200, [("Shop", b"?")], 0), (200, [("Shop", b"\x04\x16")], 0)),
    (send(content=b"caf\xe9", coding=3), (200, [("Shop", b"caf\xe9")], 0), (200, [("Shop", b"caf\x05")], 0)),
    (send(content="odd", coding=8), (200, [("Shop", b"odd")], 0), (400, [], 0)),
    (send(sdt="000000010000000R"), (200, [("Shop", b"hello")], 0), (200, [], 0)),
    (send(from_=""), (200, [("", b"hello")], 0), (200, [("Shop", b"hello")], 0)),
    (send(user=CLINIC, from_=None), (200, [("", b"hello")], 0), (400, [], 0)),
    (send(dlr_url="$url", dlr_level=2, content="refused"), *((200, [("Shop", b"refused")], n) for n in (0, 1))),
    (batch({}, user=BROKE), (200, [], 1), (403, [], 0)),
]
