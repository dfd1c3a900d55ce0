"""Estimators of econml and causalml, behind the common interface."""
