"""The model, its stored form and its calibration."""
