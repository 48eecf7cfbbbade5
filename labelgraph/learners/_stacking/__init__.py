"""Stacking: base learners, whose held-out scores for each label become the inputs of a CRF."""
