"""Pure functions from facts to findings. docs/audit.md lists their thresholds."""
