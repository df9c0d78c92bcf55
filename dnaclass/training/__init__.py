"""Fit a model and validate it."""
