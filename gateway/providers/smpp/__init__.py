"""The SMPP transport to providers."""
