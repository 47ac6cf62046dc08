"""The HTTP transport to providers, and each kind's requests, answers and callbacks."""
