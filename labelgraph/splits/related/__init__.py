"""Finding the rows that are not independent of each other."""
