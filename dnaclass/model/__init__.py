"""The model and its stored form."""
