"""The neural baselines, one paper to a file."""
