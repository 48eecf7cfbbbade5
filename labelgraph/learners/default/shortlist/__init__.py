"""The default model's base learners for very many labels; see ``shortlister.py``."""
