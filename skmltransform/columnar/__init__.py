"""The column type, and conversion of its values to numbers, text and times."""
