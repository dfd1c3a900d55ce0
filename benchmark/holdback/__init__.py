"""Holdback studies: a simulated recommender, the suite, the analysis of a log, and a planner."""
