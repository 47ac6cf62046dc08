"""The streaming app that judges providers by their deliveries, and customers by where they send."""
