"""Messages that wait for their time, and the cancellations and replacements of messages that have not left."""
