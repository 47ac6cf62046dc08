"""Reading a partition so that a successor neither loses nor repeats its records."""
