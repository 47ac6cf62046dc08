"""Heliograph's data plane and command line. No module here is a public API."""
