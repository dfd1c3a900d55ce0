"""Datasets by name: embedded, synthetic and downloaded."""
