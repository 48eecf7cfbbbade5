"""Weka's ARFF, with the labels as Mulan, MEKA and Clus declare them."""
