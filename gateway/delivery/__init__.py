"""Sends receipts and replies to customers, over their SMPP binds or to their webhooks."""
