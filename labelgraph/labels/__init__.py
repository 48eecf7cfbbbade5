"""Label matrices and label names: reading them, and counting how labels occur together."""
