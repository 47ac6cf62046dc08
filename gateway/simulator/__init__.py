"""An SMSC and a customer, for trials, tests and benchmarks."""
