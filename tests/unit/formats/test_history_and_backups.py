"""The history's steps and a backup's manifest as a release wrote them. Add cases, and never edit one."""

import json

from gateway.operations.backups import Manifest, read_manifest
from gateway.registry.undoing import Step, undone
from tests.unit.builders import config, provider, route

BACKUP_1 = (
    '{"type":"backup/1","at":7,"release":"0.1.0","revision":2,"config_version":41,"key_fingerprint":"ab",'
    '"files":{"heliograph.sqlite":"cd"}}'
)
UNDO_1 = [
    ("providers", "acme", "update", '{"undo/1": {"rate": null, "window": 3}}'),
    ("routes", "all", "create", '{"undo/1": {}}'),
    ("routes", "uk", "remove", '{"undo/1": {"name": "uk", "providers": ["acme"], "prefix": "44"}}'),
]


def test_a_manifest_opens(tmp_path):
    (tmp_path / "backup.json").write_text(BACKUP_1)
    assert read_manifest(tmp_path) == Manifest(7, "0.1.0", 2, 41, "ab", {"heliograph.sqlite": "cd"})


def test_stored_steps_undo_their_change():
    steps = [Step.of_stored(*row, json.loads(stored)) for *row, stored in UNDO_1]
    before = undone(config(provider(rate=5), route()), steps).config
    assert before == config(provider(window=3), route("uk", prefix="44"))
