"""Texts as vectors from a pretrained encoder. Only opening one by name or folder imports torch."""
