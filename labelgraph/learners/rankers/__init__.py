"""Methods that rank the labels, and then put a threshold on the ranking."""
