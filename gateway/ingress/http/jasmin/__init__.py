"""Jasmin's HTTP API and its REST service, as its release 0.11 answers. docs/jasmin-api.md describes them."""
