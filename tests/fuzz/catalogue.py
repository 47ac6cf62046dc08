"""Finds the fuzz targets."""

from pathlib import Path


def target_names():
    return sorted(path.stem for path in (Path(__file__).parent / "targets").glob("[a-z]*.py"))
