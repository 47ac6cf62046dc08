"""Heliograph installed outside the checkout."""

import subprocess
import sys
import sysconfig
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def uv(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "uv", *map(str, arguments)], capture_output=True, text=True, check=False
    )
    assert not done.returncode, done.stderr


def install_wheel(folder):
    """Returns the program. It borrows this environment's dependencies, but cannot see the checkout."""
    uv("build", "--wheel", "--out-dir", folder / "dist", CHECKOUT)
    uv("venv", "--python", sys.executable, folder / "venv")
    (wheel,) = (folder / "dist").glob("*.whl")
    uv("pip", "install", "--python", folder / "venv", "--no-deps", "--compile-bytecode", wheel)
    (packages,) = (folder / "venv").glob("lib/*/site-packages")
    # Python reads no .pth files in a folder that a .pth file adds, and one of those is what adds the checkout.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return str(folder / "venv" / "bin" / "heliograph")
