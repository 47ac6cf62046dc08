"""The daily chores: a backup, and deleting what nothing else deletes. Each can be repeated."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Final

from gateway.database.engine import Database
from gateway.local import airflow
from gateway.model.errors import OperatorError
from gateway.operations.backups import DRAFT_PREFIX, MANIFEST, back_up
from gateway.registry.history import forget_versions
from gateway.runtime.clock import iso_time
from gateway.runtime.settings import Settings

HISTORY_DAYS: Final = 400
HISTORY_VERSIONS: Final = 1000  # the newest are kept however old they are
_DAY_MS: Final = 86_400_000
_DAILY: Final = re.compile(r"daily-\d{8}T\d{6}Z")

Say = Callable[[str], None]


def back_up_daily(settings: Settings, now_ms: int, say: Say) -> Path | None:
    """Deletes older ones only after the new one is whole, and only those that it made itself."""
    if settings.backup_path is None:
        say("No backup is made. Set HELIOGRAPH_BACKUP_PATH to have one each day.")
        return None
    root = settings.home / settings.backup_path.expanduser()
    for abandoned in root.glob(f"{DRAFT_PREFIX}*"):
        if abandoned.stat().st_mtime * 1000 < now_ms - _DAY_MS / 2:
            shutil.rmtree(abandoned)
    folder = root / f"daily-{datetime.fromtimestamp(now_ms / 1000, UTC):%Y%m%dT%H%M%SZ}"
    manifest = back_up(settings, folder, now_ms, say)
    say(f"{folder} has {', '.join(manifest.files)}.")
    ours = sorted(found for found in root.iterdir() if _DAILY.fullmatch(found.name) and (found / MANIFEST).exists())
    for old in ours[: -settings.backups_kept]:
        if old != folder:
            shutil.rmtree(old)
            say(f"Deleted {old}.")
    return folder


def clean(settings: Settings, airflow_logs: Path, now_ms: int, say: Say) -> dict[str, int]:
    """Returns how many log files and versions of the configuration were deleted."""
    before_ms = now_ms - settings.airflow_days * _DAY_MS
    logs = delete_old_files(airflow_logs, before_ms)
    say(f"Deleted {logs:,} of Airflow's log files.")
    versions = forget_versions(Database(settings.database), now_ms - HISTORY_DAYS * _DAY_MS, HISTORY_VERSIONS)
    say(f"Deleted {versions:,} versions of the configuration.")
    _clean_airflow_database(settings, before_ms)
    say(f"Deleted Airflow's runs from before {iso_time(before_ms)}.")
    return {"log_files": logs, "config_versions": versions}


def delete_old_files(root: Path, before_ms: int) -> int:
    """And the folders that are left empty, unless they were just made. It follows no link."""

    def is_old(path: Path) -> bool:
        return path.lstat().st_mtime * 1000 < before_ms

    deleted = 0
    emptied: list[Path] = []
    for folder, _, names in os.walk(root):
        # A running task may delete or add a file meanwhile.
        with suppress(FileNotFoundError):
            if is_old(Path(folder)):
                emptied.append(Path(folder))
            for file in filter(is_old, (Path(folder, name) for name in names)):
                file.unlink()
                deleted += 1
    for old in reversed(emptied):
        with suppress(OSError):  # it is not empty
            if old != root:
                old.rmdir()
    return deleted


def _clean_airflow_database(settings: Settings, before_ms: int) -> None:
    """By Airflow's own command. A task is not given Airflow's database, so our settings must name it."""
    if (url := airflow.database_url(settings)) is None:
        raise OperatorError("Airflow's old runs were not deleted. Set HELIOGRAPH_AIRFLOW_DATABASE_URL to its database.")
    arguments = ["db", "clean", "--yes", "--skip-archive", "--error-on-cleanup-failure"]
    done = subprocess.run(
        [*airflow.COMMAND, *arguments, "--clean-before-timestamp", iso_time(before_ms)],
        env=os.environ | {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": url},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        last_line = (done.stderr or done.stdout).strip().rpartition("\n")[2]
        raise OperatorError(f"`airflow db clean` failed: {last_line}")
