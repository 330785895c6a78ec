"""Input and output adapters for dicts, data frames and arrays."""
