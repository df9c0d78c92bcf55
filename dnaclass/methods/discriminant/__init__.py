"""The textbook's rules of means and covariances, and their tests."""
