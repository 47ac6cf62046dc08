"""The operators' console: a page that polls a few read-only routes. `static` holds the page."""
