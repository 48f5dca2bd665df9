"""Measurements of how often verdicts, intervals and stated errors are right."""
