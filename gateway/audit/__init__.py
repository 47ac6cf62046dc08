"""The health audit. `facts` are gathered by the modules here, judged in `checks`, and joined by `run`."""
