"""All that a release offered its users is still there. Today's code may offer more."""

import json
import os
import sys

import pytest

from tests.integration.installation import RELEASES
from tests.unit.interface.inventory import LISTS, take_inventory
from tests.unit.interface.record import recording_of

RELEASED = {release.commit: json.loads(recording_of(release).read_text()) for release in RELEASES}


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    names = {name for inventory in RELEASED.values() for name in inventory["airflow_names"]}
    return take_inventory(sys.executable, dict(os.environ), tmp_path_factory.mktemp("inventory"), names)


@pytest.mark.parametrize("kind", [entries.__name__ for entries in LISTS])
@pytest.mark.parametrize("commit", RELEASED)
def test_nothing_that_was_released_is_gone(today, commit, kind):
    released = RELEASED[commit][kind]
    assert released
    assert [entry for entry in released if entry not in today[kind]] == []
