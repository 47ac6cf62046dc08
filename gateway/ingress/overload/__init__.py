"""Slows the heaviest senders while the gateway cannot finish what it accepts. No I/O, no clock.

`delays` measures how far behind a node's stages are, and `controller` turns that into a limit on any one customer's
rate. Heartbeats carry the limit to every node, whose `throttle` holds back the writes, and so the answers, of the
customers above it. `governor` joins the three.
"""
