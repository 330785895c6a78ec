"""Serialization of estimators, artifact storage, and the policy for which fits write."""
