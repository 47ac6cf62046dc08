"""Alphabets, user data headers and splitting (3GPP TS 23.038 and 23.040)."""
