"""One training engine for every net. Each tensor has a leading axis of independent members."""
