"""The Spark driver that runs the streaming apps, restarts them and sends heartbeats."""
