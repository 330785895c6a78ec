"""The graph of a fit, the builder that transforms add nodes with, and graph rewrites."""
