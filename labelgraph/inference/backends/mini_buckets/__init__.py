"""Weighted mini-bucket elimination: a plan, the bound on log Z, and its proposal distribution."""
