"""What the state in a provider's receipt means, whichever transport it came by. No I/O."""

import re
from collections.abc import Iterable, Mapping

from gateway.model.habits import Habits
from gateway.model.records import FinalStatus
from gateway.runtime import metrics

MAX_COUNTED_WORDS = 20  # for each provider; more are counted together, so that a provider cannot grow the metrics
OTHER_WORDS = "(others)"

# The error that goes with a status when the provider's code has no mapping.
_USUAL_ERRORS = {
    "undelivered": "other",
    "expired": "validity_expired",
    "rejected": "provider_refused",
    "unknown": "other",
}
_counted: dict[str, set[str]] = {}


def meaning_of(provider: Habits, words: Iterable[str], usual: Mapping[str, str]) -> str | None:
    """The status for the first of `words` that `receipt_states` maps, or else for the first that `usual` does.

    `words` are spellings of one state, in upper case. "sent" means not final, and None that nothing maps it.
    """
    words = tuple(words)
    for table in (provider.receipt_states, usual):
        for word in words:
            if word in table:
                return table[word]
    return None


def outcome(provider: Habits, meaning: str | None, code: str) -> tuple[FinalStatus | None, str]:
    """The `status` and `error` of a Reported. `code` is the provider's error code."""
    if meaning is None or meaning == "sent":
        return None, ""
    error = _USUAL_ERRORS.get(meaning, "")
    if error and provider.errors:
        bare = code.lstrip("0")
        error = next((name for key, name in provider.errors.items() if key.lstrip("0") == bare), error)
    return meaning, error  # type: ignore[return-value]


def count_unmapped(provider: Habits, word: str) -> None:
    """Counts a state that nothing maps, under its own name, for the audit."""
    seen = _counted.setdefault(provider.name, set())
    word = word.upper()
    if word not in seen and (len(seen) >= MAX_COUNTED_WORDS or not re.fullmatch(r"[!-~]{1,32}", word)):
        word = OTHER_WORDS
    seen.add(word)
    metrics.UNMAPPED_STATES.labels(provider.name, word).inc()
