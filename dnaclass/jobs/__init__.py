"""What each command does, as a library: a model and inputs in, rows or counts out."""
