"""The fuzz targets still run, and what they once found stays mended."""

import importlib

import pytest

from tests.fuzz.catalogue import target_names


@pytest.mark.parametrize("name", target_names())
def test_a_target_finds_no_fault_in_its_seeds(name):
    target = importlib.import_module(f"tests.fuzz.targets.{name}")
    assert target.SEEDS
    for seed in target.SEEDS:
        target.run(seed)
