"""A customer's allow_from, deny_from, senders and countries, and its second password."""

from ipaddress import ip_address, ip_network

import phonenumbers
import pytest
from prometheus_client import REGISTRY
from pydantic import ValidationError

from gateway.ingress import logins
from gateway.ingress.admission import Reason, Refusal, Submission, admit
from gateway.ingress.http.server import HttpServer
from gateway.model.destinations import certain_country, settle_destination
from gateway.model.networks import is_allowed
from gateway.runtime.link import BindFailed
from gateway.smpp.codec import ShortMessage
from gateway.smpp.constants import Status
from tests.unit.builders import HANDSET, customer, message
from tests.unit.ingress.known import known
from tests.unit.ingress.servers import GOOD, _hashed, post, request


def counted(metric, **labels):
    return REGISTRY.get_sample_value(f"heliograph_{metric}_total", {"customer": "clinic"} | labels) or 0


@pytest.mark.parametrize(
    ("allow", "deny", "passing", "refused"),
    [
        (["192.0.2.0/24", "2001:db8::/32"], [], "192.0.2.255 2001:db8::1", "192.0.3.0 2001:db9::"),
        (None, ["10.0.0.0/8"], "11.0.0.0 ::1", "10.1.2.3"),
        (["10.0.0.0/8"], ["10.1.0.0/16"], "10.2.0.0", "10.1.2.3 11.0.0.0"),
        (["10.1.2.3"], ["0.0.0.0/0"], "10.1.2.3", "10.1.2.4"),
        (["10.1.2.3"], ["10.1.2.3/32"], "", "10.1.2.3"),
        (["::ffff:192.0.2.0/120"], [], "192.0.2.9", "192.0.3.9"),
    ],
)
def test_the_narrowest_network_decides(allow, deny, passing, refused):
    entry = customer(allow_from=allow, deny_from=deny)
    addresses = [*passing.split(), *refused.split()]
    assert [a for a in addresses if is_allowed(ip_address(a), entry.allow_from, entry.deny_from)] == passing.split()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"allow_from": ["192.0.2.7/24"]}, "192.0.2.7 for the one address, or 192.0.2.0/24 for all"),
        ({"deny_from": ["192.0.2.*"]}, "write 192.0.2.0/24"),
        ({"allow_from": []}, "at least 1"),
        ({"senders": []}, "at least 1"),
        ({"countries": []}, "at least 1"),
        ({"countries": ["UK"]}, "the United Kingdom is GB"),
        ({"senders": ["Shop"], "default_sender": "Bank"}, "add that to senders"),
    ],
)
def test_a_limit_that_could_be_misread_is_refused(keys, said):
    with pytest.raises(ValidationError, match=said):
        customer(**keys)


async def test_a_change_of_allow_from_ends_binds_and_remembered_logins(servers):
    servers.configure(allow_from=["127.0.0.0/8"])
    bind, connection = await servers.bind(), await servers.connect()
    before = counted("limit_refusals", limit="allow_from")
    servers.configure(allow_from=["127.0.0.1"])
    assert (await connection.ask(post())).status == 202
    assert (await bind.submit(ShortMessage("Clinic", HANDSET, b"hello")))[0] == Status.OK

    servers.configure(allow_from=["192.0.2.0/24"])
    await bind.lost.wait()
    assert (await connection.ask(post())).status == 401
    with pytest.raises(BindFailed):
        await servers.bind()
    assert counted("limit_refusals", limit="allow_from") == before + 2


async def test_only_a_trusted_balancer_can_name_an_allowed_address(servers):
    async def status(connection, **header):
        return (await connection.ask(request("POST", "/v1/messages", GOOD, **header))).status

    servers.configure(allow_from=["192.0.2.0/24"])
    assert await status(await servers.connect(), x_forwarded_for="192.0.2.1") == 401
    await servers.listen("balanced", HttpServer(servers.http.dialects, forwarded_from=[ip_network("127.0.0.1")]))
    for other in ({}, {"x_forwarded_for": "192.0.2.1, 198.51.100.1"}):
        connection = await servers.connect("balanced")
        assert await status(connection, x_forwarded_for="192.0.2.1") == 202
        assert await status(connection, **other) == 401


async def test_a_username_logs_in_beside_the_name(servers):
    servers.configure(username="ops@clinic.example")
    for login in ("clinic:secret", "ops@clinic.example:secret"):
        assert (await servers.ask(request("POST", "/v1/messages", GOOD, login=login))).status == 202
    await servers.bind("ops@clinic.example")
    assert servers.smpp.binds == {"clinic": 1}


async def test_a_password_is_rotated_with_no_outage(servers, monkeypatch):
    monkeypatch.setattr(logins, "_MAX_DELAY_S", 0)
    old, before = await servers.bind(), counted("second_password_logins")
    servers.configure(password="new", second_password=_hashed("secret"))
    new, connection = await servers.bind(password="new"), await servers.connect()
    assert (await connection.ask(post())).status == 202
    assert (await old.submit(ShortMessage("Clinic", HANDSET, b"hello")))[0] == Status.OK
    assert (await servers.ask(request("GET", "/v1/messages", login="clinic:third"))).status == 401
    assert counted("second_password_logins") == before + 1

    servers.configure(password="new")
    await old.lost.wait()
    assert (await connection.ask(post())).status == 401
    assert (await new.submit(ShortMessage("Clinic", HANDSET, b"hello")))[0] == Status.OK


@pytest.mark.parametrize(
    ("source", "passes"),
    [
        *[(source, True) for source in ("Shop", "SHOP", "61234", "447700900001", "+447700900001", "00447700900001")],
        *[(source, False) for source in ("", "Shop ", "Sh0p", "+Shop", "00Shop", "612345", "7700900001", "\u212aiosk")],
    ],
)
def test_only_a_listed_sender_passes(source, passes):
    shop = customer(senders=["Shop", "61234", "+44 7700 900001", "Kiosk"])
    admitted = admit(shop, [Submission(message=message(source=source))], known(), 0)
    assert (admitted.reason if isinstance(admitted, Refusal) else None) == (
        None if passes else Reason.SENDER_NOT_ALLOWED
    )


@pytest.mark.parametrize(
    ("typed", "ton", "home", "country", "sent"),
    [
        ("447700900123", 1, None, "GB", "447700900123"),  # a range that the plans do not list
        ("+447797123456", 0, None, "JE", "447797123456"),
        ("00447624123456", 0, None, "IM", "447624123456"),
        ("14165550123", 1, None, "CA", "14165550123"),
        ("18765550123", 0, "US", "JM", "18765550123"),
        ("8765550123", 2, "US", "JM", "18765550123"),
        ("4155552671", 0, "US", "US", "14155552671"),
        ("0112348031234567", 0, "US", "NG", "2348031234567"),
        ("07700900123", 0, "GB", "GB", "447700900123"),
        ("77011234567", 1, None, "KZ", "77011234567"),
        ("61234", 0, "GB", "GB", "61234"),
        *[
            (typed, ton, None, None, typed)
            for typed, ton in [
                ("61234", 0),
                ("07700900123", 0),
                ("447700900123", 2),
                ("+00447700900123", 1),
                ("4407797123456", 1),  # Jersey, behind a trunk prefix
                ("118765550123", 1),
                ("141655501230", 1),  # Canada, with a digit more
                ("490234803123456", 1),  # 00234… to a provider that wants national numbers
                ("39002348031234", 1),
                ("881612345678", 1),
            ]
        ],
    ],
)
def test_no_spelling_hides_a_destinations_country(typed, ton, home, country, sent):
    one = message(destination=typed, destination_ton=ton)
    assert (settle_destination(one, home), one.destination) == (country, sent)
    assert one.destination_ton == (1 if country and len(sent) > 5 else ton)


def test_every_countrys_example_mobile_is_told_as_the_numbering_plans_tell_it():
    mobile = phonenumbers.PhoneNumberType.MOBILE
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        if number := phonenumbers.example_number_for_type(region, mobile):
            digits = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)[1:]
            assert certain_country(digits) == phonenumbers.region_code_for_number(number), digits


async def test_each_way_in_names_the_limit_and_counts_the_refusal(servers):
    servers.configure(senders=["Clinic"], countries=["GB"])
    bind, before = await servers.bind(), [counted("limit_refusals", limit=key) for key in ("senders", "countries")]
    answers = [await servers.ask(post(**fields)) for fields in ({"from": "Bank"}, {"to": "+44 7797 123456"})]
    assert [(a.status, a.json["code"], a.json["detail"]) for a in answers] == [
        (422, "sender_not_allowed", "This account may not use the sender 'Bank'"),
        (422, "country_not_allowed", "This account may not send to the country JE"),
    ]
    pairs = ("Bank", HANDSET), ("Clinic", "447797123456"), ("Clinic", HANDSET)
    statuses = [(await bind.submit(ShortMessage(*pair, b"hello")))[0] for pair in pairs]
    assert statuses == [Status.INVALID_SOURCE, Status.INVALID_DESTINATION, Status.OK]
    assert [counted("limit_refusals", limit=key) for key in ("senders", "countries")] == [n + 2 for n in before]
    assert servers.writer.count == 1
