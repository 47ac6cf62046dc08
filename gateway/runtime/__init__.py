"""What every process runs on: clocks, logs, metrics, settings, and an SMPP session on a socket."""
