"""Stratified folds and splits."""
