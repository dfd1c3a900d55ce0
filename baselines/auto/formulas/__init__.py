"""Formulas: a Bayesian average of short sums of products of parametric curves."""
