"""What inference raises and warns about."""


class EngineError(ValueError):
    """An engine cannot do what it was asked; the message says why, and which engines can."""


class InfeasibleError(ValueError):
    """No label set is possible under the evidence and the constraints."""


class ApproximationWarning(UserWarning):
    """A search ran out of budget, so the sets that it returned may not be the best."""
