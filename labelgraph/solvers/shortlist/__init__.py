"""Kernels for very many labels, none of which makes anything of size rows × labels."""
