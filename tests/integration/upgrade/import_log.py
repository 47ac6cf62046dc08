"""Copied into a release's installation, where each process logs from which file it imports Heliograph."""

import json
import os
import sys
from importlib.machinery import PathFinder


class ImportLog:
    """A finder that only takes notes, and leaves the import to the usual ones."""

    def __init__(self, path):
        self._path = path

    def find_spec(self, name, path=None, target=None):
        if name in ("gateway", "spark_apps") and (spec := PathFinder.find_spec(name)):
            entry = {"pid": os.getpid(), "parent": os.getppid(), "command": sys.orig_argv, "origin": spec.origin}
            with open(self._path, "a") as log:
                log.write(json.dumps(entry) + "\n")
