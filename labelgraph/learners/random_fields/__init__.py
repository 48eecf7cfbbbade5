"""Conditional random fields over the labels."""
