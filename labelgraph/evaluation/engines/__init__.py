"""Comparing inference engines on one model."""
