"""Reads a capture file with Wireshark's own decoder."""

import subprocess


def tshark(path, shown, *fields):
    """The fields of each packet that the display filter `shown` passes."""
    command = ["tshark", "-n", "-r", str(path), "-Y", shown, "-T", "fields", *(f"-e{field}" for field in fields)]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    return [line.split("\t") for line in output.splitlines()]


def faults(path):
    return tshark(path, "_ws.malformed || tcp.analysis.flags || !(smpp || http)", "frame.number", "_ws.expert.message")
