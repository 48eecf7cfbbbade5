"""Taxonomies of the labels, which the default model and `HierarchyForest` share."""
