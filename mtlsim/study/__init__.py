"""Plan, sample, fit, measure and store."""
