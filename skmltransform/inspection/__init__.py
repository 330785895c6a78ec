"""Reports on a fit: its learned values, its graph, drift and plots."""
