"""Multinomial logistic regression for many targets at once."""
