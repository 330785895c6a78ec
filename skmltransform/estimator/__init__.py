"""The base classes of estimators, parameter validation, and write and read mode."""
