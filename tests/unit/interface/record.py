"""`python -m tests.unit.interface.record` installs each release, and writes its inventory to released/COMMIT.json."""

import json
import os
import tempfile
from pathlib import Path

from tests.integration.installation import RELEASES, install_release, without_checkout
from tests.unit.interface.inventory import take_inventory


def recording_of(release):
    return Path(__file__).with_name("released") / f"{release.commit}.json"


def main():
    for release in RELEASES:
        with tempfile.TemporaryDirectory() as folder:
            python = Path(install_release(release, Path(folder))).with_name("python")
            inventory = take_inventory(python, without_checkout(os.environ), Path(folder))
        recording_of(release).write_text(json.dumps(inventory, indent=1) + "\n")
        print(f"Wrote {recording_of(release)}")


if __name__ == "__main__":
    main()
