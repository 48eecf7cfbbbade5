"""Searching for the best label sets, one label at a time."""
