"""Estimators for logs in which a system chose the treatment and only a slice was randomised."""
