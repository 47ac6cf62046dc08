"""One node: wires the stages together and supervises them."""
