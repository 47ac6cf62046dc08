"""The guard judges strings. Nothing here resolves a name or opens a socket."""

import socket
from ipaddress import ip_network

import pytest

from gateway.delivery.callback_guard import REFUSAL, check_callback, is_permitted
from gateway.delivery.http_client import guarded_socket

PRIVATE = ["10.0.0.1", "172.16.0.1", "192.168.0.1", "100.64.0.1", "[fd00::1]", "[fec0::1]"]
LOOPBACK = ["127.0.0.1", "0.0.0.0", "[::1]", "[::]", "localhost", "LOCALHOST.", "app.localhost"]
LINK_LOCAL_OR_MULTICAST = ["169.254.0.1", "[fe80::1]", "224.0.0.1", "[ff0e::1]"]
DISGUISED = ["127.1", "0x7f.1", "2130706433", "0177.0.0.1", "127.0.0.1."]
INSIDE_IPV6 = ["[::ffff:127.0.0.1]", "[::127.0.0.1]", "[64:ff9b::10.0.0.1]", "[2002:a00:1::]"]


@pytest.mark.parametrize("host", PRIVATE + LOOPBACK + LINK_LOCAL_OR_MULTICAST + DISGUISED + INSIDE_IPV6)
def test_an_address_inside_the_operators_networks_is_refused_however_it_is_spelt(host):
    with pytest.raises(ValueError, match=REFUSAL):
        check_callback(f"http://{host}:8080/receipts", ())


@pytest.mark.parametrize("host", ["44.0.0.1", "2a00::1", "::ffff:44.0.0.1", "64:ff9b::44.0.0.1"])
def test_a_public_address_is_permitted(host):
    assert is_permitted(host, ())


def test_a_name_passes_when_it_is_given_but_only_an_address_may_be_connected_to():
    check_callback("https://clinic.example/receipts", ())
    assert not is_permitted("clinic.example", ())


def test_the_operator_can_allow_a_network_and_that_allows_no_other():
    allowed = [ip_network("10.1.0.0/16"), ip_network("fd00::/64")]
    hosts = ["10.1.2.3", "::ffff:10.1.2.3", "fd00::5", "10.2.0.1", "127.0.0.1"]
    assert [host for host in hosts if is_permitted(host, allowed)] == hosts[:3]


def test_no_socket_is_made_for_a_name_that_resolved_to_loopback():
    with pytest.raises(PermissionError, match=REFUSAL):
        guarded_socket((), (socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", 80)))


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("clinic.example/receipts", "full address"),
        ("ftp://clinic.example/", "full address"),
        ("https://clinic.example/" + "a" * 2000, "full address"),
        ("https://user:password@clinic.example/", "credentials"),
        ("https://clinic.example:99999/", "out of range"),
    ],
    ids=["no scheme", "another scheme", "too long", "credentials", "no such port"],
)
def test_what_is_no_plain_http_address_is_refused(url, reason):
    with pytest.raises(ValueError, match=reason):
        check_callback(url, ())
