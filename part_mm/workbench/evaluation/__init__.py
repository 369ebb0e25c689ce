"""Cross-validation, the thresholds of `--precision`, familiarity, and what to label next."""
