"""Methods that take each label set of a clique for one class."""
