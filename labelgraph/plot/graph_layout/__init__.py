"""Choosing the part of a label graph to show, placing its labels, and drawing it."""
