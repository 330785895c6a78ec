"""Column operations. Each op defines its batch (`array`) and per-row (`cell`) forms together."""
