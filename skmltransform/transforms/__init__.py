"""The transforms, with one module per family."""
