"""Fitted models that are stored, loaded and applied to new rows."""
