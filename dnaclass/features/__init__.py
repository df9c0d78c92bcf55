"""From batches of bases or table rows to features."""
