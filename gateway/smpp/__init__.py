"""SMPP 3.4 without I/O or a clock. Section numbers refer to the SMPP 3.4 specification."""
