"""dacaf-mlc, pyAgrum and toulbar2."""

import signal
import time

import numpy as np


def chain_rule(rule, X, Y, queries):
    """One of dacaf-mlc's exact decision rules, on a chain of logistic regressions."""
    from dacaf_mlc import ProbabilisticClassifierChain
    from sklearn.linear_model import LogisticRegression

    chain = ProbabilisticClassifierChain(LogisticRegression(solver="newton-cholesky", tol=1e-10))
    chain.fit(X, Y)
    if rule == "marginals":
        return lambda: chain.compute_stats(queries, needs=("marginal",)).marginals
    return lambda: getattr(chain, rule)(queries)


def field_marginals(unary, edges, weights):
    """pyAgrum's junction tree, built once; each row's unary scores go in as soft evidence."""
    import pyagrum

    field, names = pyagrum.MarkovRandomField(), [f"y{label}" for label in range(unary.shape[1])]
    for name in names:
        field.add(name, 2)
    for (a, b), weight in zip(edges, weights, strict=True):
        field.addFactor([names[a], names[b]]).fillWith([1.0, 1.0, 1.0, float(np.exp(weight))])
    engine = pyagrum.ShaferShenoyMRFInference(field)
    engine.setNumberOfThreads(1)

    def marginals(row):
        engine.updateEvidence({name: [1.0, odds] for name, odds in zip(names, row, strict=True)})
        engine.makeInference()
        return [engine.posterior(name)[1] for name in names]

    return lambda: np.array([marginals(row) for row in np.exp(unary).tolist()])


def table_marginals(n_labels, tables, evidence, max_seconds):
    """pyAgrum's junction tree, planned and run once: its CPU time and its marginals.

    The process is ended by SIGPROF once that has taken ``max_seconds``.
    """
    import pyagrum

    field, names = pyagrum.MarkovRandomField(), [f"y{label}" for label in range(n_labels)]
    for name in names:
        field.add(name, 2)
    for scope, scores in tables:
        # Its first variable changes fastest, and its products overflow unless they are scaled.
        factor = field.addFactor([names[label] for label in reversed(scope)])
        factor.fillWith(np.exp(np.subtract(scores, max(scores))).tolist())

    def marginals():
        signal.setitimer(signal.ITIMER_PROF, max_seconds)
        start = time.process_time()
        engine = pyagrum.ShaferShenoyMRFInference(field)
        engine.setNumberOfThreads(1)
        engine.setEvidence({names[label]: value for label, value in evidence.items()})
        engine.makeInference()
        found = [engine.posterior(name)[1] for name in names]
        signal.setitimer(signal.ITIMER_PROF, 0)
        return time.process_time() - start, found

    return marginals


def best_sets(unary, edges, weights, at_most):
    """toulbar2's exact optimum of each row, with at most so many labels if that is given."""
    import pytoulbar2

    def solve(row):
        problem = pytoulbar2.CFN(resolution=9, verbose=-1)
        for label, score in enumerate(row):
            problem.AddVariable(f"y{label}", range(2))
            problem.AddFunction([label], [0.0, -score])
        for edge, weight in zip(edges.tolist(), weights.tolist(), strict=True):
            problem.AddFunction(edge, [0.0, 0.0, 0.0, -weight])
        if at_most is not None:
            problem.AddSumConstraint(list(range(len(row))), "<=", at_most)
        return problem.Solve()[0]

    return lambda: np.array([solve(row) for row in unary.tolist()])
