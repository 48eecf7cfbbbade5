"""A multilayer perceptron and its losses."""
