"""Heliograph installed outside the checkout: today's code, or a release from git's history."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).parents[2]


class Release(NamedTuple):
    """A version that users run, and so upgrade from."""

    commit: str
    config_format: int  # in which its clusters run


# After adding one, record its interface with `python -m tests.unit.interface.record`.
RELEASES = [Release(commit="689bd0c", config_format=1)]


def uv(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "uv", *map(str, arguments)], capture_output=True, text=True, check=False
    )
    assert not done.returncode, done.stderr


def install_wheel(folder, source=CHECKOUT):
    """Returns the program. It borrows this environment's dependencies, but cannot see the checkout."""
    uv("build", "--wheel", "--out-dir", folder / "dist", source)
    uv("venv", "--python", sys.executable, folder / "venv")
    (wheel,) = (folder / "dist").glob("*.whl")
    uv("pip", "install", "--python", folder / "venv", "--no-deps", "--compile-bytecode", wheel)
    (packages,) = (folder / "venv").glob("lib/*/site-packages")
    # Python reads no .pth files in a folder that a .pth file adds, and one of those is what adds the checkout.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return str(folder / "venv" / "bin" / "heliograph")


def install_release(release, folder):
    """Returns the program, as `install_wheel` does. Run it in `without_checkout(...)`, and from another folder."""
    archive = folder / "source.tar"
    command = ["git", "-C", CHECKOUT, "archive", "--output", archive, release.commit]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert not done.returncode, (
        f"Release {release.commit} is not in the git history of {CHECKOUT} ({done.stderr.strip()}). "
        "Use a full clone, or run `git fetch --unshallow`."
    )
    shutil.unpack_archive(archive, folder / "source")
    return install_wheel(folder, folder / "source")


def without_checkout(environment):
    """Leaves out the variables that would lead an installation's processes to other code than its own."""
    misleading = ("PYTHONPATH", "PYSPARK_PYTHON", "PYSPARK_DRIVER_PYTHON")
    return {name: value for name, value in environment.items() if name not in misleading}
