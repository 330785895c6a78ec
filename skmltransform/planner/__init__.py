"""Column selection, and the scheduling of the passes of a fit."""
