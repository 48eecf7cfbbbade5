"""Training a conditional random field (Lafferty, McCallum and Pereira 2001) over the labels.

    log P(y | x) = Σ_j y_j·u_j(x) + Σ_jk y_j·y_k·θ_jk + Σ_c φ_c(y_c) - log Z(x)

The unary potentials u are linear in the features, the pairwise weights θ are constant or linear
too, and each higher-order factor φ has one weight per table entry. Training minimises

    -Σ_i weight_i · log P(y_i | x_i) + |unary weights|²/(2·C) + (|θ|² + |φ|²)/(2·coupling_C)

``template`` says which factors there are, ``likelihoods`` has the first sum, ``objective`` adds
the penalty, and ``trainer`` minimises it. ``on_scores`` takes other models' scores as features.
``batches`` gives the loss of each row to a caller that does its own minimising.
"""
