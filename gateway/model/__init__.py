"""Records, configuration, outcomes, ids and numbers: data and rules, with no I/O."""
