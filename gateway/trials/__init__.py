"""The demo and the benchmark: simulated customers and providers around a real platform."""
