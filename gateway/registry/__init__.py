"""Customers, providers and routes: the file, the database and the published copy."""
