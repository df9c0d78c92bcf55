"""Reads against a marker's references, by their identity to the nearest."""
