"""The batch job that counts usage, quality and reconciliation from the archive."""
