"""Monthly statements and margin, and the comparison of a provider's usage file with our own figures."""
