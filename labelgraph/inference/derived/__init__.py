"""Queries and engines that are built from other queries and engines."""
