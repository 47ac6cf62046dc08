"""The HTTP server, and one module for each API dialect that it speaks."""
