"""Comparing models on shared folds."""
