"""Measurements beside peers. As a package, it is not hidden by an installed one of its name."""
