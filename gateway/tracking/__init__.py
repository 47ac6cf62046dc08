"""Matches receipts to messages and records each outcome in SQL."""
