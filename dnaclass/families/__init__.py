"""The families of methods. `interface.py` says what one provides; `registry.py` lists them."""
