"""Gives freed memory back to the operating system."""

import ctypes

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it, and only glibc needs it


def release_freed_memory() -> None:
    """Call on a thread, after work that needed much memory for a moment.

    glibc keeps what each thread has freed for that thread's later use, so a process stays as large as all its peaks.
    """
    if _malloc_trim is not None:
        _malloc_trim(0)
