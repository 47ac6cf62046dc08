"""`import jasmin`. The listings and answers are spelt as Jasmin 0.11.1 prints them; a long test asks the real one."""

import random
from pathlib import Path
from string import Template

import pytest

from gateway.model.errors import OperatorError
from gateway.registry.importers.draft import check_file
from gateway.registry.importers.jasmin import convert, patterns
from gateway.routing.table import Table
from tests.unit.builders import message

SCRIPT = Template((Path(__file__).parents[2] / "integration/differential/jcli.txt").read_text()).substitute(
    jmain=2775, jsecond=2776, application="http://10.1.2.3"
)


def add(kind, *lines):
    return "\n".join([f"{kind} -a", *lines, "ok", ""])


def user(uid, *lines, gid="g"):
    return add("user", f"uid {uid}", f"gid {gid}", f"username {uid}", "password secret", *lines)


def connector(cid, *lines):
    return add("smppccm", f"cid {cid}", "host smsc.example", "submit_throughput 10", *lines)


def route(order, condition, target, *lines, kind="mtrouter"):
    type_, argument = condition
    own = add("filter", f"fid f{order}", f"type {type_}Filter", argument)
    return own + add(kind, "type Static", f"order {order}", f"filters f{order}", f"connector {target}", *lines)


class Imported:
    """What `apply` makes of the printed file, and the notes by their line's key."""

    def __init__(self, text):
        draft = convert(text, "jcli.txt")
        self.config, self.report = check_file(draft.text()), "\n".join(draft.notes.report())
        self.customers, self.providers = self.config.customers, self.config.providers
        self.marked = [note.origin.key for note in draft.notes.listed if note.matters]
        self.unmarked = [note.origin.key for note in draft.notes.listed if not note.matters]
        self.entries = draft.entries
        for entry in self.entries["customers"].values():
            entry["password"] = entry["password"].partition("change-me")[0]


@pytest.fixture(scope="module")
def script():
    return Imported(SCRIPT)


def test_a_script_becomes_customers_providers_routes_and_a_plan(script):
    shop, clinic, second = script.customers["jshop"], script.customers["jclinic"], script.providers["jsecond"]
    assert (shop.password, shop.default_sender, shop.prepaid, shop.plan) == ("shop-pw", "Shop", True, "jasmin")
    assert (clinic.senders, clinic.allowed_prefixes, clinic.max_segments) == (("61234", "Clinic"), ("44",), 1)
    assert not script.customers["jgone"].enabled
    assert (second.port, second.system_type, second.rate, second.source_ton) == (2776, "VMA", 500, 2)
    assert [(rule.match, rule.to) for rule in second.rewrite_sender] == [("^$", "60000")]
    assert script.entries["plans"]["jasmin"]["prices"] == {"44": "0.25"}
    assert (script.customers["jorders"].numbers, script.customers["jorders"].reply_method) == (("61234",), "GET")
    assert second.replies_to == "jinbox"
    assert "heliograph credit add jshop 100.00" in script.report
    assert "HELIOGRAPH_CALLBACK_NETWORKS=10.1.2.3/32" in script.report
    assert "-pw" not in script.report


def test_the_highest_order_that_fits_takes_a_message():
    text = user("a") + user("b", gid="h") + "".join(map(connector, "xyz"))
    text += route(5, ("DestinationAddr", r"destination_addr ^\+?4477\d+"), "smppc(x)")
    text += route(9, ("DestinationAddr", "destination_addr ^(44|33)"), "smppc(y)")
    text += route(7, ("Group", "gid h"), "smppc(x)") + add("mtrouter", "type DefaultRoute", "connector smppc(z)")
    table = Table(Imported(text).config)

    def taken_by(customer, destination):
        return table.choose(message(customer=customer, destination=destination))[0].name

    cases = [("a", "447700900123"), ("b", "33612345678"), ("b", "4915"), ("a", "4915")]
    assert [taken_by(*case) for case in cases] == ["order-9", "order-9", "order-7-b", "default"]


@pytest.mark.parametrize(
    "respell",
    [
        lambda line: f"  {line}\t\r",
        lambda line: f"jcli : {line}" if " -" in line else f"\x1b[1m> {line}",
        lambda line: f"{line}xy\x1b[1D\x1b[1P\x1b[1D\x1b[1P\r\r\r",
        lambda line: f"  echo '{line}'   # a comment\n  sleep 0.5",
        lambda line: f'send "{line}\\r"',
        lambda line: line.replace(" -a", " --add").replace("type ", "TYPE ") if line != "ok" else "OK\n\n# next",
    ],
)
def test_a_script_as_it_is_kept_or_recorded_gives_the_same(script, respell):
    respelt = Imported("\n".join(map(respell, SCRIPT.splitlines())))
    assert (respelt.entries, respelt.unmarked) == (script.entries, script.unmarked)


def test_a_recorded_session_counts_only_what_jasmin_took():
    found = Imported("""\
Username: jcliadmin
Welcome to Jasmin 0.11.1 console
jcli : smppccm -a
Adding a new connector: (ok: save, ko: exit)
> port 2000
> port many
Error: port must be an integer
> ok
You must set these options before saving: cid
> cid acme
bind transmitter
> ok
Successfully added connector [acme]
jcli : smppccm -a
> cid dropped
> ko
jcli : smppccm -u acme
> submit_throughput 7.5
> ok
jcli : smppccm -0 acme
jcli : smppccm -a
> cid unsaved
""")
    [acme] = found.providers.values()
    assert (acme.name, acme.port, acme.rate, acme.enabled) == ("acme", 2000, 7, False)
    assert (found.marked, found.unmarked) == (["this line", "smppccm -a"], ["port", "submit_throughput"])


def test_listings_give_all_but_the_passwords_and_statistics_give_nothing():
    found = Imported("""\
#User id          Group id         Username         Balance MT SMS Throughput
#1                retail           shop             12.1999 ND     5.0/ND
#!2               retail           old              ND (!)  ND (!) ND/ND
Total Users: 2
jcli : user -s 1
username shop
mt_messaging_cred authorization http_bulk False
mt_messaging_cred authorization priority False
jcli : smppccm -s acme
host smsc.example
password p@ss word
systype
con_loss_delay 110
dlr_msgid 1
#Order Type                    Rate       Connector ID(s)      Filter(s)
#20    StaticMTRoute           0.50000    smppc(acme)          <U (uid=1)>, <SM (msg=^a, <b>)>, <DA (dst_addr=^33)>
#0     DefaultRoute            0 (!)      smppc(acme)
Total MT Routes: 2
jcli : stats --users
#User id    SMPP Bound connections    SMPP L.A.              HTTP requests counter    HTTP L.A.
#1          2                         2026-01-01 15:35:01    20                       ND
jcli : stats --smppcs
#Connector id    Connected at    Bound at    Disconnected at    Submits    Delivers    QoS errs    Other errs
#other           ND              ND          ND                 0/0        0/0         0           0
""")
    shop, acme, own = found.customers["shop"], found.providers["acme"], found.config.routes["order-20-shop"]
    assert (list(found.customers), list(found.providers)) == (["shop", "old"], ["acme"])
    assert (shop.enabled, shop.rate, shop.prepaid, shop.allow_priority) == (False, 5, True, False)
    assert (acme.password, acme.receipt_ids) == ("p@ss word", "hex-to-decimal")
    assert (own.customer, own.prefix, own.when.text) == ("shop", "33", "^a, <b>")
    assert "con_loss_delay: a provider is always bound again" in found.report


@pytest.mark.parametrize(
    "limit",
    [
        "valuefilter src_addr ^[A-Z]+$",
        "valuefilter content ^Your code",
        "valuefilter dst_addr ^(?=44)",
        "valuefilter dst_addr ^${COUNTRY}",
        "authorization src_addr no",
    ],
)
def test_a_limit_that_cannot_be_kept_disables_its_customer(limit):
    found = Imported(user("a", f"mt_messaging_cred {limit}"))
    assert not found.customers["a"].enabled
    assert set(found.marked) == {"mt_messaging_cred " + " ".join(limit.split()[:2])}


def test_groups_and_updates():
    text = add("group", "gid g") + add("group", "gid h") + user("a", "mt_messaging_cred quota balance 5")
    text += user("b", gid="h") + user("c", gid="gone") + "user -u a\nmt_messaging_cred quota balance +2.5\nok\n"
    found = Imported(text + "group -d h\ngroup -r gone\n")
    assert {name: customer.enabled for name, customer in found.customers.items()} == {"a": True, "b": False}
    assert "credit add a 7.50" in found.report


def test_a_placeholder_is_never_taken_for_a_value():
    found = Imported(
        add("user", "uid 1", "username app_${SITE}", "password {{ secret }}") + connector("x", "port $PORT")
    )
    assert [entry.enabled for entry in (*found.customers.values(), *found.providers.values())] == [False, False]
    assert set(found.marked) == {"username", "password", "port"}


@pytest.mark.parametrize(
    "condition",
    [
        ("EvalPy", "pyCode /etc/jasmin/filter.py"),
        ("SourceAddr", "destination_addr ^44"),
        ("User", "uid nobody"),
        ("TimeInterval", "timeInterval 22:00:00;06:00:00"),
        ("ShortMessage", r"short_message (a)\1"),
    ],
)
def test_a_route_whose_filter_cannot_be_kept_is_left_out_and_marked(condition):
    found = Imported(user("a") + connector("x") + route(5, condition, "smppc(x)"))
    assert (found.config.routes, set(found.marked)) == ({}, {"mtrouter -a"})


def test_a_line_that_was_edited_with_the_cursor_keys_is_marked():
    assert Imported(connector("x", "port 275\x1b[1D7")).marked == ["this line"]


def test_python_and_stored_profiles_are_named_and_not_opened():
    found = Imported(user("a") + add("mtinterceptor", "type DefaultInterceptor", "script python3(/x.py)") + "load -p x")
    assert found.marked == ["mtinterceptor -a", "load"]


def test_a_price_follows_the_order_of_the_routes_and_not_the_longest_prefix():
    text = user("a", "mt_messaging_cred quota balance 1") + connector("x")
    for order, prefix, rate in [(3, "447", "0.3"), (2, "44", "0.2"), (1, "4420", "0.1")]:
        text += route(order, ("DestinationAddr", f"destination_addr ^{prefix}"), "smppc(x)", f"rate {rate}")
    assert Imported(text).entries["plans"]["jasmin"]["prices"] == {"44": "0.2", "447": "0.3"}


def test_replies_that_are_told_apart_by_their_text_go_through_services():
    text = user("a") + connector("x") + add("httpccm", "cid app", "url https://app.example/mo", "method post")
    text += route(9, ("SourceAddr", "source_addr ^44"), "smpps(a)", kind="morouter")
    text += route(5, ("ShortMessage", "short_message JOIN|GO"), "http(app)", kind="morouter")
    found = Imported(text + route(1, ("Transparent", ""), "http(forgotten)", kind="morouter"))
    services = found.customers[found.providers["x"].replies_to].services
    assert [(s.pattern, s.from_prefixes, s.customer) for s in services] == [
        ("^", ("44",), "a"),
        ("^(?:JOIN|GO)", (), "app"),
    ]
    assert "without a `persist`" in found.report


@pytest.mark.parametrize(
    ("pattern", "prefixes"),
    [(r"^\+?(33|44)\d+", ["33", "44"]), ("447[12].*", ["4471", "4472"]), ("^0044", ["44"]), (r"^44\d{8}$", [])],
)
def test_patterns_that_only_say_how_a_number_begins(pattern, prefixes):
    assert patterns.prefixes_of(pattern) == prefixes


def test_a_file_that_configures_nothing_says_what_to_give():
    with pytest.raises(OperatorError, match=r"jasmin\.cfg and Jasmin's store hold nothing"):
        convert("[smpp-server]\nport = 2775\n", "jasmin.cfg")


@pytest.mark.parametrize("seed", range(5))
def test_a_damaged_script_still_gives_a_file_that_applies(seed):
    chance, lines = random.Random(seed), SCRIPT.splitlines()
    for _ in range(12):
        at, other = chance.randrange(len(lines)), chance.choice(lines)
        lines[at] = chance.choice(["", other, lines[at].rpartition(" ")[0] + " " + other, lines[at] + "\"é{: '"])
    assert Imported("\n".join(lines)).customers
