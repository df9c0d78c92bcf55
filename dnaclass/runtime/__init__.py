"""How work runs: array types, compiled kernels and threads."""
