"""Column types, paths into nested values, type inference and required fields."""
