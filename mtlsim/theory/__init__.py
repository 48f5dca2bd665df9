"""Risks, the population minimiser, Lemma 2, and the checks on a fit."""
