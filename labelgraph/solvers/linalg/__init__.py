"""Matrix products, design matrices and preconditioners of linear models."""
