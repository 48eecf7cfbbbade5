"""Stratified folds and splits."""

from labelgraph.splits.stratified import MultilabelStratifiedKFold, train_test_split

__all__ = ["MultilabelStratifiedKFold", "train_test_split"]
