"""Methods whose labels are independent, given the features."""
