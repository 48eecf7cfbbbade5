"""Choosing the part of a label graph to draw, and placing its labels."""
