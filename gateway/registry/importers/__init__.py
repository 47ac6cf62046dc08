"""Turns the files of other gateways into a file for `apply`. An importer runs nothing, and calls nobody."""
