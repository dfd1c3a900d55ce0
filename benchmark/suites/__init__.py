"""Suites: their files, the trials that they ask for, and their report."""
