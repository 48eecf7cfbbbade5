"""Typing the columns of a table, and turning them into numbers."""
