"""Random histories of faults. `SEED=n` replays one; `HISTORIES=n` runs more."""

import math
import os

import pytest

from gateway.cluster import member
from tests.unit.cluster.simulation import Violation, play_history

pytestmark = pytest.mark.simulation

HISTORIES = int(os.environ.get("HISTORIES", "2000"))
SEEDS = [int(os.environ["SEED"])] if "SEED" in os.environ else range(HISTORIES)
BATCHES = [SEEDS[first : first + 250] for first in range(0, len(SEEDS), 250)]


@pytest.mark.parametrize("seeds", BATCHES, ids=lambda seeds: f"{seeds[0]}-{seeds[-1]}")
def test_a_unit_never_has_two_owners_and_has_one_once_faults_end(seeds):
    for seed in seeds:
        try:
            cluster = play_history(seed)
        except Exception as error:
            error.add_note(f"Replay it with: SEED={seed} pytest {__file__} -k never_has_two")
            raise
        assert set(cluster.owners()) == set(cluster.groups[0]), f"SEED={seed}"


def test_a_seed_replays_the_same_history():
    assert play_history(7).grants == play_history(7).grants != play_history(8).grants


def play_many():
    for seed in range(500):
        play_history(seed)


def test_two_owners_are_found_when_the_lease_never_ends(monkeypatch):
    monkeypatch.setattr(member, "LEASE_S", math.inf)
    with pytest.raises(Violation, match="two owners"):
        play_many()


def test_two_owners_are_found_when_a_claim_does_not_wait_out_the_silence(monkeypatch):
    uncontested = member.Member._uncontested
    monkeypatch.setattr(member.Member, "_uncontested", lambda self, units, _: uncontested(self, units, math.inf))
    with pytest.raises(Violation, match="two owners"):
        play_many()


def test_two_owners_are_found_when_the_silence_is_shorter_than_the_lease(monkeypatch):
    monkeypatch.setattr(member, "SILENCE_S", member.LEASE_S / 2)
    with pytest.raises(Violation, match="two owners"):
        play_many()


def test_two_owners_are_found_when_a_lapse_does_not_void_the_grants(monkeypatch):
    monkeypatch.setattr(member.Member, "_fence_if_lapsed", lambda self, now: None)
    with pytest.raises(Violation, match="two owners"):
        play_many()
