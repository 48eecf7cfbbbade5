"""scikit-learn estimators, by family. A name with a leading underscore marks a helper."""
