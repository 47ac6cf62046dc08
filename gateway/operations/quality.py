"""Reads what the quality app has published. Every function here blocks."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import structs

from gateway.kafka.blocking import Kafka
from gateway.model.config import Config
from gateway.model.quality import (
    ALARM_QUIET_MS,
    FIGURES_KEY,
    HABITS_KEY,
    Figures,
    Habits,
    Picture,
    decode_figures,
    decode_habits,
    decode_picture,
)
from gateway.model.records import UNREADABLE
from gateway.runtime.clock import iso_time
from gateway.runtime.logs import log

T = TypeVar("T")
_FIGURES_HOLD_MS = 15 * 60_000


def _decoded(decode: Callable[[bytes], T], value: bytes | None) -> T | None:
    try:
        return decode(value) if value else None
    except UNREADABLE as error:
        log.error("ignored an unreadable record of the quality app", reason=str(error))
        return None


def stored_picture(kafka: Kafka) -> Picture:
    """The last one, however old."""
    values = [record.value() for record in kafka.read(kafka.topics.picture, last=1)]
    return _decoded(decode_picture, values[-1] if values else None) or Picture()


def current_picture(kafka: Kafka, config: Config, now_ms: int) -> Picture:
    """What is in force. The app runs only on traffic, so its last picture may have what has ended or been removed."""
    picture = stored_picture(kafka)
    if not picture.is_current(now_ms):
        return Picture(at=picture.at)
    return Picture(
        at=picture.at,
        demotions=tuple(d for d in picture.demotions if d.provider in config.providers),
        alarms=tuple(
            a for a in picture.alarms if a.customer in config.customers and a.last_at > now_ms - ALARM_QUIET_MS
        ),
    )


def stored_habits(kafka: Kafka) -> dict[str, Habits]:
    return {
        key.removeprefix(HABITS_KEY).decode(): habits
        for key, value in kafka.read_compacted(kafka.topics.quality_state).items()
        if key.startswith(HABITS_KEY) and (habits := _decoded(decode_habits, value))
    }


def current_figures(kafka: Kafka, config: Config, now_ms: int) -> Figures:
    """Empty if there was no traffic lately, or the app is down."""
    # Each batch writes its figures first, so they are seldom far from the end.
    for last in (50, None):
        values = [r.value() for r in kafka.read(kafka.topics.quality_state, last=last) if r.key() == FIGURES_KEY]
        if values:
            break
    figures = _decoded(decode_figures, values[-1] if values else None) or Figures()
    if figures.at < now_ms - _FIGURES_HOLD_MS:
        return Figures(at=figures.at)
    return Figures(
        at=figures.at,
        rows=[row for row in figures.rows if row.provider in config.providers],
        doubts=[doubt for doubt in figures.doubts if doubt.provider in config.providers],
    )


def verdict_rows(picture: Picture) -> dict[str, list[dict[str, Any]]]:
    """The demotions and alarms as `--json` prints them."""
    return {
        name: [structs.asdict(one) | {"since": iso_time(one.since), "reason": one.reason} for one in verdicts]
        for name, verdicts in (("below_floor", picture.demotions), ("pumping", picture.alarms))
    }


def live_quality(kafka: Kafka, config: Config, now_ms: int) -> dict[str, Any]:
    """What `heliograph quality --json` prints."""
    figures = current_figures(kafka, config, now_ms)
    return {
        "at": iso_time(figures.at) if figures.at else None,
        "providers": [structs.asdict(row) for row in figures.rows],
        **verdict_rows(current_picture(kafka, config, now_ms)),
        "false_receipts": [structs.asdict(doubt) | {"reason": doubt.reason} for doubt in figures.doubts],
    }
