from decimal import Decimal

import pytest

from gateway.model.errors import OperatorError
from gateway.registry.document import parse_document

SAMPLE = """\
customers:
  - name: clinic
    password: ${CLINIC_PASSWORD}
    numbers: [+1 555 0100]
providers:
  - name: acme
    host: smsc.acme.example
    port: 2775
    system_id: heliograph
    password: hunter2
routes:
  - name: uk
    prefix: "44"
    providers: [acme]
"""
ENVIRONMENT = {"CLINIC_PASSWORD": "from: #the ${environment}", "EMPTY": ""}


def read(text):
    return parse_document(text if isinstance(text, bytes) else text.encode(), "f.yaml", ENVIRONMENT).entries


def edited(old, new):
    assert old in SAMPLE
    return SAMPLE.replace(old, new)


def complaint(text):
    with pytest.raises(OperatorError) as caught:
        read(text)
    return str(caught.value)


def test_a_variable_is_put_in_as_it_is():
    clinic = read(SAMPLE)["customers"]["clinic"]
    assert (clinic.password, clinic.numbers) == (ENVIRONMENT["CLINIC_PASSWORD"], ("15550100",))


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace("\n", "  # a\u00a0note\n\n").rstrip(),
        "---\n" + SAMPLE.replace("routes:", "---\nroutes:") + "---\n",
    ],
    ids=["Notepad", "PowerShell", "comments", "several documents"],
)
def test_the_way_that_a_file_was_saved_changes_nothing(saved):
    assert read(saved) == read(SAMPLE)


@pytest.mark.parametrize(("typed", "prefix"), [("044", "044"), ("+44", "44"), ("0044", "44"), ("1.20", "120")])
def test_a_prefix_without_quotes_is_never_misread(typed, prefix):
    assert read(edited('"44"', typed))["routes"]["uk"].prefix == prefix


@pytest.mark.parametrize(
    "typed", ["0123", "1e3", "0x1F", "12:30", "1_000", "no", "null", "~", "2026-01-01", "pa$$word"]
)
def test_a_password_without_quotes_is_what_was_typed(typed):
    assert read(edited("hunter2", typed))["providers"]["acme"].password == typed


def test_other_values_get_their_type_from_their_key():
    more = "2775\n    tls: Yes\n    rate: null\n    tlvs: [0x1400]\n    prices: {+44: 0.0350}\n    system_type: $${A}"
    acme = read(edited("2775", more))["providers"]["acme"]
    assert (acme.port, acme.tls, acme.rate, acme.tlvs, acme.system_type) == (2775, True, None, (0x1400,), "${A}")
    assert acme.prices == {"44": Decimal("0.035")}
    assert read(edited('prefix: "44"', "country: NO"))["routes"]["uk"].country == "NO"


def test_entries_can_share_settings_through_anchors():
    text = "x-usual: &usual {window: 50, port: 1}\n" + edited("    host:", "    <<: *usual\n    host:")
    acme = read(text)["providers"]["acme"]
    assert (acme.window, acme.port) == (50, 2775)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("system_id", "system-id", "line 9: provider acme: system-id: no such key; did you mean system_id?"),
        ("routes:", "route:", "line 11: route: no such section; did you mean routes?"),
        ("    port: 2775\n", "", "line 6: provider acme: port: this key is required"),
        ("2775", "70000", "line 8: provider acme: port: it should be less than or equal to 65535, not '70000'"),
        ("2775", "2775\n    port: 2776", "line 9: provider acme: port: this key is given twice"),
        ("2775", "2775\n    alphabet: GSM", "alphabet: it should be 'gsm', 'latin1' or 'ascii', not 'GSM'"),
        ("2775", "2775\n    tlvs: [01400]", "write hexadecimal as 0x01400"),
        ("2775", "2775\n    <<: usual", "line 9: provider acme: << takes the keys of an anchor"),
        ("acme.example", "acme.example:2775", "line 7: provider acme: host: write a host name or IP address alone"),
        ('"44"', "", "line 13: route uk: prefix: the value is missing"),
        ('prefix: "44"', "country: UK", "the United Kingdom is GB"),
        ("[acme]", "acme", "line 14: route uk: providers: write a list"),
        ("[acme]", "[]", "list at least one"),
        ("[acme]", "[acme]\n  - {name: uk, providers: [acme]}", "line 15: route uk: this name is used twice"),
        ("CLINIC_PASSWORD", "UNSET", "line 3: customer clinic: password: the variable UNSET is not set"),
        ("CLINIC_PASSWORD", "EMPTY", "the variable EMPTY is not set, or is empty"),
        ("CLINIC_PASSWORD", "A:-b", "write a variable as ${NAME}"),
        ("    port", "\tport", "line 8: a tab; indent with spaces"),
        ("    port", "   port", "line 8: "),
        ("name: clinic", "name:\u00a0clinic", "line 2: a no-break space"),
        ("    port", "\u00a0\u00a0\u00a0\u00a0port", "line 8: a no-break space"),
        ("_PASSWORD}", "_PASSWORD}\u00a0", "line 3: customer clinic: password: a no-break or wide space"),
        ("${CLINIC_PASSWORD}", "“secret”", "line 3: customer clinic: password: curly quotes"),
        ("customers:", "```yaml\ncustomers:", "line 1: a Markdown code fence"),
    ],
)
def test_a_mistake_is_reported_with_its_place_and_mend(old, new, expected):
    assert expected in complaint(edited(old, new))


@pytest.mark.parametrize(
    "typed",
    [
        "password: *hunter2",
        "password: !hunter2",
        "password: #hunter2",
        'password: "hunter2',
        "password: hunter2: x",
        "password: [hunter2]",
        "password:hunter2",
        "pasword: hunter2",
        "password: x\n  - {name: b, password:hunter2}",
    ],
)
def test_a_complaint_never_shows_the_password(typed):
    assert "hunter2" not in complaint(edited("password: hunter2", typed))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "it is empty"),
        ("# nothing yet\n", "it is empty"),
        ("- name: clinic", "top-level keys"),
        ("customers:\n  clinic: {password: x}", "write a list"),
        ("customers: [clinic]", "customer number 1: write an entry as keys and values"),
        (edited("hunter2", "Grüße").encode("cp1252"), "Save it as UTF-8"),
        ("customers: &a [{name: a, numbers: *a}]", "refers to itself"),
        ("customers: [&a {<<: {<<: *a}}]", "refers to itself"),
        ("- " * 2000, "nested too deeply"),
    ],
    ids=range(9),
)
def test_a_file_of_the_wrong_shape_gets_a_sentence(text, expected):
    assert expected in complaint(text)


def test_up_to_twenty_mistakes_are_reported_at_once():
    lines = complaint("customers:\n" + "".join(f"  - name: c{number}\n" for number in range(25))).splitlines()
    assert lines[20:] == ["... and 5 more.", "Nothing was changed."]
