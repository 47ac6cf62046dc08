"""`import kannel`: each printed file passes the checks of `apply`, and does what Kannel did or says otherwise."""

from ipaddress import ip_network
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

from gateway.cli.main import app
from gateway.ingress.admission import Submission, apply_routing_rules
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.model.routing_keys import requested_routing
from gateway.registry.importers.draft import Draft, check_file
from gateway.registry.importers.kannel import import_kannel
from gateway.routing.table import Table
from tests.unit.builders import HANDSET, message


def group(kind, **keys):
    lines = [f"{key.replace('_', '-')} = {value}\n" for key, value in keys.items() if value is not None]
    return f"group = {kind}\n{''.join(lines)}\n"


def smpp(id_="acme", **keys):
    usual = {"host": "smsc.example", "port": 2775, "smsc_username": "site", "smsc_password": "s3cret"}
    return group("smsc", smsc="smpp", smsc_id=id_, **usual | {"transceiver_mode": "true"} | keys)


def user(username="shop", **keys):
    return group("sendsms-user", username=username, **{"password": "pa55word"} | keys)


class Imported(NamedTuple):
    config: Config
    draft: Draft

    @property
    def marked(self):
        return [note.origin.key for note in self.draft.notes.listed if note.matters]

    @property
    def report(self):
        return "\n".join(self.draft.notes.report())

    def way(self, smsc="", to=HANDSET):
        """The providers that get a share of a request's traffic, and those that only stand by."""
        table = Table(self.config)
        item = message(customer="shop", destination=to, routing=requested_routing(smsc, optional=True))
        if apply_routing_rules(self.config.customers["shop"], Submission(message=item), table):
            return None
        route, names = table.choose(item)
        shared = {name for name in names if route.weights.get(name, 1)}
        return shared, set(names) - shared


@pytest.fixture
def imported(tmp_path):
    def run(*groups):
        (tmp_path / "kannel.conf").write_bytes("".join(groups).encode())
        draft = import_kannel([tmp_path / "kannel.conf"])
        return Imported(check_file(draft.text()), draft)

    return run


def test_a_connection_keeps_its_keys(imported):
    keys = {"throughput": "12.5", "instances": 2, "max_pending_submits": "0x20", "msg_id_type": "0x01"}
    found = imported(smpp(system_type='"VMA"', alt_charset="ISO-8859-1", interface_version=33, **keys))
    acme = found.config.providers["acme"]
    assert (acme.address, acme.system_id, acme.password, acme.system_type) == (
        "smsc.example:2775",
        "site",
        "s3cret",
        "VMA",
    )
    assert (acme.rate, acme.binds, acme.window, acme.receipt_ids) == (25, 2, 32, "hex-to-decimal")
    assert (acme.alphabet, acme.interface_version, found.draft.notes.listed) == ("latin1", "3.3", [])


def test_a_receive_port_is_a_second_provider_of_the_same_account(imported):
    found = imported(smpp(transceiver_mode=None, receive_port=2776), user())
    binds = {name: (p.bind_type, p.port, p.account) for name, p in found.config.providers.items()}
    assert binds == {"acme": ("transmitter", 2775, "acme"), "acme-rx": ("receiver", 2776, "acme")}
    assert found.way() == ({"acme"}, set())


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff# é\n" + text.rstrip(),
        lambda text: text.replace(" = ", "=").replace("\n", " \t\n  "),
        lambda text: text.replace("\n\n", "\n"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace("port", "\n# a remark\n\nPort"),
        lambda text: text.replace("host = ", "host = old.example\nhost = \\\n"),
        lambda text: text.replace("2775", '"2775"').replace("smsc.example", "smsc.example  # the new one"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same(imported, retype):
    text = smpp() + user(max_messages=3)
    assert imported(retype(text)).config == imported(text).config


@pytest.mark.parametrize(
    ("written", "meant"),
    [("007", "007"), ("a#b", "a#b"), ('" a\\"b\\\\ "', ' a"b\\ '), ("'a'", "'a'"), ("no", "no"), ("${KEY}", "${KEY}")],
)
def test_a_password_reaches_apply_as_kannel_read_it(imported, written, meant):
    assert imported(user(password=written)).config.customers["shop"].password == meant


def test_names_that_we_would_refuse_still_log_in_and_route(imported):
    found = imported(smpp("MTN Rwanda", allowed_smsc_id="MTN Rwanda"), smpp(), user("a.b"), user("a-b"), user())
    assert {c.username or name: name for name, c in found.config.customers.items() if name != "shop"} == {
        "a-b": "a-b",
        "a.b": "a-b-2",
    }
    assert found.way("MTN Rwanda") == ({"MTN-Rwanda"}, {"acme"})


def test_routing_by_id_and_prefix_chooses_as_kannel_does(imported):
    found = imported(
        smpp("a", denied_smsc_id="c", denied_prefix="+33"),
        smpp("b", preferred_prefix="4477;33", denied_smsc_id="c"),
        smpp("c", allowed_smsc_id="c;otp", preferred_smsc_id="otp", allowed_prefix="44"),
        user(),
    )
    assert found.way(to="15550100") == found.way("unknown", to="15550100") == ({"a", "b"}, set())
    assert found.way() == ({"b"}, {"a"})
    assert found.way(to="33612345678") == ({"b"}, set())
    assert found.way("otp", to="442079460958") == ({"c"}, {"a", "b"})
    assert found.way("c") == ({"c"}, set())
    assert found.way("c", to="15550100") is None


def test_a_users_own_smsc_is_forced_or_a_default(imported):
    links = smpp("a", allowed_smsc_id="a"), smpp("b", allowed_smsc_id="b")
    assert imported(*links, user()).way() is None
    assert imported(*links, user(forced_smsc="b")).way("a") == ({"b"}, set())
    found = imported(*links, user(default_smsc="b"))
    assert (found.way(), found.way("a")) == (({"b"}, set()), ({"a"}, set()))


@pytest.mark.parametrize(
    ("allow", "deny", "allow_from", "deny_from", "marked"),
    [
        ("10.1.*.*;127.0.0.1", "*.*.*.*", ["10.1.0.0/16", "127.0.0.1/32"], [], []),
        ("10.1.2.3", None, [], [], ["user-allow-ip"]),
        (None, "10.*.*.*", [], ["10.0.0.0/8"], []),
        ("app.example", "*.*.*.*", [], ["0.0.0.0/0", "::/0"], ["user-allow-ip", "user-deny-ip"]),
    ],
)
def test_addresses_admit_nobody_whom_kannel_kept_out(imported, allow, deny, allow_from, deny_from, marked):
    found = imported(user(user_allow_ip=allow, user_deny_ip=deny))
    shop = found.config.customers["shop"]
    networks = [[str(ip_network(each)) for each in listed or ()] for listed in (shop.allow_from, shop.deny_from)]
    assert (networks, found.marked) == ([allow_from, deny_from], marked)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (user(user_deny_ip="10.*.3.4"), "user-deny-ip"),
        (user(password='""'), "password"),
        (user(faked_sender="Much too long a name"), "faked-sender"),
        (user(black_list_regex="(?=9)"), "group"),
        (smpp(port="${PORT}"), "port"),
        (smpp(smsc_password="“secret”"), "smsc-password"),
        (smpp(host="{{ smsc_host }}"), "host"),
        (smpp(allowed_prefix="4x"), "allowed-prefix"),
    ],
)
def test_an_entry_whose_restriction_or_login_is_unusable_is_disabled_and_marked(imported, text, key):
    found = imported(text)
    assert [entry.enabled for entry in (found.config.customers | found.config.providers).values()] == [False]
    assert key in found.marked


def test_services_keep_their_order_and_get_every_providers_replies(imported):
    found = imported(
        smpp(),
        group("sms-service", keyword="info", aliases="help;aide", text="Open", accepted_smsc="acme"),
        group("sms-service", keyword="default", get_url="http://me:pw@10.1.2.3/in?t=%a", max_messages=0),
    )
    info, default = found.config.customers[found.config.providers["acme"].replies_to].services
    assert (info.keyword, info.aliases, info.text, info.providers) == ("info", ("help", "aide"), "Open", ("acme",))
    assert (default.keyword, default.get_url, default.password) == (None, "http://10.1.2.3/in?t=%a", "pw")


def test_what_is_left_is_listed_with_its_line_and_no_secret(imported, tmp_path):
    found = imported(
        group("core", admin_port=13000, admin_password="hunter2", log_level=0, black_list="http://10.0.0.1/list"),
        group("smsbox", sendsms_port=13013, sendsms_url="/send", sendsms_interface="127.0.0.1"),
        group("sms-service", keyword="default", exec=f"touch {tmp_path}/ran"),
        user(dlr_url="http://192.168.1.5/dlr?type=%d", no_such_key=1),
    )
    listed = [(note.origin.line, note.origin.key, note.matters) for note in found.draft.notes.listed]
    assert listed == [(4, "log-level", False), (5, "black-list", True), (14, "exec", True), (20, "no-such-key", False)]
    for setting in ("EXTRA_HTTP_LISTEN=127.0.0.1:13013,0.0.0.0:13000", "PATHS=/send", "NETWORKS=192.168.1.5/32"):
        assert setting in found.report
    assert not any(secret in found.report for secret in ("hunter2", "pa55word"))
    assert not (tmp_path / "ran").exists()


def test_a_misspelt_group_is_marked(imported):
    assert imported(user().replace("sendsms-user", "sendsms_user")).marked == ["username", "password"]


def test_includes_are_found_beside_the_file_and_a_loop_or_a_gap_is_noted(imported, tmp_path):
    (tmp_path / "smscs").mkdir()
    (tmp_path / "smscs" / "a.conf").write_text(smpp("a") + f'include = "{tmp_path}/kannel.conf"')
    (tmp_path / "smscs" / "b").write_text(smpp("b"))
    found = imported('include = "/no/such/folder/smscs"\n\ninclude = users.conf\n')
    assert (list(found.config.providers), found.marked) == (["a", "b"], ["include"])
    assert "has been read already" in found.report


def test_opensmppboxs_logins_are_customers_with_their_numbers(imported, tmp_path):
    (tmp_path / "logins.txt").write_text("# name password type addresses\nbank pw vma 10.0.0.*\nbroken line\n")
    box = group("opensmppbox", opensmppbox_port=2346, smpp_logins="logins.txt", use_systemid_as_smsboxid="true")
    found = imported(smpp(), box, group("smsbox-route", smsbox_id="bank", shortcode="61234"))
    bank = found.config.customers["bank"]
    assert (bank.password, bank.numbers, list(map(str, bank.allow_from))) == ("pw", ("61234",), ["10.0.0.0/24"])
    assert found.marked == ["login"]
    assert "HELIOGRAPH_SMPP_LISTEN=0.0.0.0:2346" in found.report


def test_an_http_connection_is_carried_over_if_we_speak_its_api(imported):
    found = imported(
        group(
            "smsc",
            smsc="http",
            smsc_id="up",
            system_type="kannel",
            send_url="http://k.example/s",
            smsc_username="u",
            smsc_password="p",
        ),
        group(
            "smsc",
            smsc="http",
            smsc_id="api",
            system_type="generic",
            send_url="http://a.example/?to=%p&t=%b",
            status_success_regex="ok",
        ),
        group("smsc", smsc="http", smsc_id="old", system_type="brunet", send_url="http://b.example/"),
    )
    kinds = {name: (p.kind, p.smsc_id) for name, p in found.config.providers.items()}
    assert kinds == {"up": ("kannel", None), "api": ("http", None), "kannel": ("kannel", "old")}
    assert found.config.providers["api"].url == "http://a.example/?to={to}&t={text}"


def test_modems_stay_in_a_small_kannel_whose_file_is_saved_privately(tmp_path):
    modems = group("smsc", smsc="at", smsc_id="m1", device="/dev/ttyUSB0") + group(
        "modems", id="x", init_string='"AT&F"'
    )
    (tmp_path / "kannel.conf").write_text(smpp() + modems)
    small = tmp_path / "small.conf"
    command = ["import", "kannel", str(tmp_path / "kannel.conf"), "--remaining", str(small)]
    kannel = check_file(CliRunner().invoke(app, command).stdout).providers["kannel"]
    assert modems.strip() in small.read_text()
    assert f"sendsms-port = {kannel.port}\n" in small.read_text()
    assert f"username = {kannel.username}\npassword = {kannel.password}\n" in small.read_text()
    assert ("s3cret" in small.read_text(), small.stat().st_mode & 0o777) == (False, 0o600)
    assert "exists already" in str(CliRunner().invoke(app, command).exception)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("customers: []\n", "no configuration of Kannel's"),
        ("g\0r\0", "not UTF-8"),
        (group("smsc") * 501, "at most 500"),
    ],
    ids=["yaml", "utf-16", "too many"],
)
def test_what_cannot_be_imported_is_refused_with_its_cause(imported, text, cause):
    with pytest.raises(OperatorError, match=cause):
        imported(text)
