"""The engines that run the passes of a fit: local, Dask and Beam."""
