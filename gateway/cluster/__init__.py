"""Who owns what: heartbeats, claims, leases and the rebalancer."""
