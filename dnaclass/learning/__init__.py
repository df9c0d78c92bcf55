"""What every method shares: the training set, folds, held-out scoring and calibration."""
