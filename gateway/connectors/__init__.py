"""Drains queues through a window: to providers, to customers' binds and to webhooks."""
