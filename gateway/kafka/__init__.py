"""Topics, client settings, and the bridge between Kafka's clients and the event loop."""
