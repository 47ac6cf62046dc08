"""The batch jobs that make a month's statements and margin, and compare a provider's usage file with ours."""
