import pytest

from gateway.model.errors import OperatorError
from gateway.registry.document import parse_document

PROVIDERS = """\
providers:
  - {name: one, profile: strict, host: a.example, system_id: a, password: a}
  - {name: two, profile: strict, host: b.example, system_id: b, password: b, window: 3, errors: {"2": filtered}}
"""
LISTED = "profiles:\n  - name: strict\n    port: 2775\n    window: 50\n    errors: {1: barred, 2: other}\n"
MAPPED = "profiles:\n  strict:\n    port: 2775\n    window: 50\n    errors: {1: barred, 2: other}\n"


def providers(text):
    return parse_document(text.encode(), "f.yaml", {}).entries["providers"]


@pytest.mark.parametrize(
    "text", [LISTED + PROVIDERS, PROVIDERS + LISTED, MAPPED + PROVIDERS, f"{LISTED}---\n{PROVIDERS}"]
)
def test_providers_share_a_profile_and_their_own_keys_win(text):
    one, two = providers(text).values()
    assert (one.port, one.window, one.errors) == (2775, 50, {"1": "barred", "2": "other"})
    assert (two.port, two.window, two.errors) == (2775, 3, {"1": "barred", "2": "filtered"})


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "name: strict",
            "name: strikt",
            "line 7: provider one: profile: this file has no profile strict; did you mean strikt",
        ),
        ("window: 50", "windw: 50", "line 4: profile strict: windw: a profile has no such key; did you mean window"),
        ("window: 50", "password: x", "line 4: profile strict: password: a profile has no such key; give it in each"),
        ("window: 50", "window: many", "line 4: provider one: window: it should be a valid integer"),
        ("name: strict", "rate: 5", "line 2: profile number 1: write a profile as keys and values"),
        ("    window: 50", "  - name: strict", "line 4: profile strict: this name is used twice"),
        ("profile: strict", "profil: strict", "no such key; did you mean profile"),
        ("profiles:", "profile:", "no such section; did you mean profiles"),
    ],
)
def test_a_mistake_is_named_at_the_line_that_has_it(old, new, said):
    with pytest.raises(OperatorError, match=said):
        providers((LISTED + PROVIDERS).replace(old, new))
