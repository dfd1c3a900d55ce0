"""Run jobs on one machine or many, and keep their results."""
