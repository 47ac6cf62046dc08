"""Chooses the provider for each whole message, and the customer for each reply."""
