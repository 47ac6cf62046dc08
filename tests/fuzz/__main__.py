"""Fuzzes parsers with atheris, which is guided by coverage: python -m tests.fuzz [TARGET...] [--seconds N]

A target is one file in targets/, with `SEEDS`, the inputs to start from, and `run(data)`, which raises on a fault.
An input that fails is saved under .fuzz/TARGET/. Mend the fault and add the input to `SEEDS`, which the unit tests run.
"""

import argparse
import importlib
import subprocess
import sys
from pathlib import Path

from tests.fuzz.catalogue import target_names

MAX_INPUT_BYTES = 4096
HANG_S = 10


def fuzz(name, seconds):
    """Never returns: libFuzzer ends the process, with a status other than 0 if it found a fault."""
    import atheris

    with atheris.instrument_imports(include=["gateway", "spark_apps"]):
        target = importlib.import_module(f"tests.fuzz.targets.{name}")
    corpus = Path(".fuzz", name, "corpus")
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.SEEDS):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = f"-max_total_time={seconds}", f"-max_len={MAX_INPUT_BYTES}", f"-timeout={HANG_S}", "-verbosity=0"
    atheris.Setup(
        [sys.argv[0], str(corpus), f"-artifact_prefix={corpus.parent}/", "-print_final_stats=1", *options], target.run
    )
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"by default all: {', '.join(target_names())}")
    parser.add_argument("--seconds", type=int, default=30, help="for each target")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(target_names()):
        parser.error(f"there is no target {min(unknown)}; choose from {', '.join(target_names())}")
    if len(arguments.targets) == 1:
        fuzz(arguments.targets[0], arguments.seconds)
    failed = []
    for name in arguments.targets or target_names():
        print(f"== {name}", flush=True)
        command = [sys.executable, "-m", "tests.fuzz", name, f"--seconds={arguments.seconds}"]
        if subprocess.run(command, check=False).returncode:
            failed.append(name)
    sys.exit(f"Faults were found by: {', '.join(failed)}" if failed else 0)


main()
