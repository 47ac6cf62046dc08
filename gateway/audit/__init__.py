"""The health audit. The modules here gather `facts`, `checks` turns them into findings, and `run` does both."""
