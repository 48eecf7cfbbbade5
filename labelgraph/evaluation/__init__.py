"""Metrics, and comparisons of models and of engines."""
