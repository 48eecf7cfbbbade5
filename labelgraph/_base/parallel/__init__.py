"""Spreading work over threads, joblib's back ends and Dask clusters."""
