"""scikit-learn's solvers, as references."""

from sklearn.linear_model import LogisticRegression


def logistic_regression(C, **options):
    """From scikit-learn 1.10, ``C`` is deprecated in favour of its inverse, ``alpha``."""
    strength = {"alpha": 1 / C} if "alpha" in LogisticRegression().get_params() else {"C": C}
    return LogisticRegression(**strength, **options)
