"""A home that a test may fill without filling the machine's disk.

Where this process may mount one, the home is a tmpfs of its own. Elsewhere it stays on the real disk, and the reserve
is set to just under that disk's free space, so that a small file crosses it. That shows the warnings, the refusals and
the recovery, but not a write that fails, and other writers on that disk can disturb it.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile

from gateway.cluster.disks import reserve_for
from tests.chaos.rig import ClusterShape

SMALL_DISK = ClusterShape(title="one broker on a small disk")
_SIZE_MB = 800


def _free(home):
    return shutil.disk_usage(home).free


@contextlib.contextmanager
def small_disk(home):
    """Gives the settings that the platform in `home` needs. Only the logs outlast a tmpfs."""
    mount = ["mount", "-t", "tmpfs", "-o", f"size={_SIZE_MB}m", "tmpfs", home]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True, check=False).returncode:
        try:
            yield {"disk_reserve_mb": max(1, _free(home) // 1_000_000 - _SIZE_MB // 2)}
        finally:
            free_space(home)
        return
    with tempfile.TemporaryDirectory() as kept:
        try:
            yield {}
        finally:
            with contextlib.suppress(OSError):
                shutil.copytree(home / "logs", kept, dirs_exist_ok=True)
            subprocess.run(["umount", "--lazy", home], check=True)
            shutil.copytree(kept, home / "logs", dirs_exist_ok=True)


def fill(settings, beyond_reserve_mb):
    """Takes up space until the free space is this far below the reserve, or above it if negative."""
    reserve = reserve_for(shutil.disk_usage(settings.home).total, settings.disk_reserve_mb)
    _take(settings.home, _free(settings.home) - reserve + beyond_reserve_mb * 1_000_000)


def fill_completely(home):
    """Says whether it could, which is only on a file system of our own."""
    if not home.is_mount():
        return False
    while free := _free(home):
        with contextlib.suppress(OSError):  # another writer took some of it first
            _take(home, free)
    return True


def free_space(home):
    (home / "ballast").unlink(missing_ok=True)


def _take(home, octets):
    assert octets <= _SIZE_MB * 2**20, "the disk's free space has changed too much for this test"
    with (home / "ballast").open("ab") as ballast:
        os.posix_fallocate(ballast.fileno(), ballast.tell(), max(1, octets))
