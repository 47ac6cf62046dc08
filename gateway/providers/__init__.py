"""Sends messages to providers, and takes in their receipts and replies."""
