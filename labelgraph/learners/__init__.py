"""scikit-learn estimators, one method a file, on one base class."""
