"""The default model's scorer for very many labels; see ``shortlister.py``."""
