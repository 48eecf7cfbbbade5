"""The shapes and indices of the arrays of each saved class, which compiled code takes on trust.

``axes.py`` explains the patterns. Throughout, n counts rows, d features, L labels, V the labels
that vary in training, E edges, and K the scores that a label gets from base learners.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from labelgraph.persistence.axes import Layout


def _lie_on_edges(weights: Any, graph: Any) -> bool:
    """Whether (L, L) weights are 0 off the edges, so that every engine reads the same model."""
    return np.count_nonzero(weights) == np.count_nonzero(weights[*graph.edge_index.T])


_POTENTIALS = {
    "LabelGraph": Layout("L E", labels="L", edge_index="E 2 <L", _scopes="[_] _ <L"),
    "Potentials": Layout(
        "n L",
        graph="L _",
        unary="n L",
        pairs="P 2 <L",
        weights="n? P",
        terms="[_] n L",
        links="n L",
        clamps="n L",
    ),
    "Mixture": Layout(members="[M] n L", log_weights="n M"),
    "Shortlist": Layout(
        columns="n m",
        labels=(lambda own: own.columns[own.columns != -1], "_ <L"),
        scores="n m",
        known="n m",
        slot_weights="n K K",
        width=(lambda own: own.n_coupled <= own.columns.shape[1], "true"),
        size_scores="_",
        tail="L",
        edges=(lambda own: own.graph.edge_index, "P 2"),
    ),
    "Tail": Layout("L", log_odds="L"),
    "Term": Layout("n L", scope="k <L", values="n? entries"),
    "Table": Layout(assignments=(lambda table: 2 ** len(table.scope), "=entries")),
    "Listed": Layout(sets="entries k <2"),
    "Count": Layout(
        counted="k <2", parts="[_] n L", cap=(lambda count: count.values.shape[-1] > 0, "true")
    ),
    "Links": Layout("n L", graph="L _"),
    "LogisticLinks": Layout(base="n L", weights="L L", thresholds="L"),
    "ClassifierLinks": Layout(X="m _?", rows="n <m", classifiers="L"),
    "Reference": Layout("n L", potentials="n L", weights="n", rows="n", rare_thresholds="L"),
}


def _walks_end(forest: Any) -> bool:
    """Whether each node leads to a later split or to a leaf. Leaves have negative numbers."""
    n_splits, n_leaves = len(forest.feature), forest.leaves.shape[0]
    leads_on = (forest.children < 0) | (forest.children > np.arange(n_splits)[:, None])
    nodes = np.append(forest.roots, forest.children)
    is_inside = nodes.dtype.kind == "i" and ((-n_leaves <= nodes) & (nodes < n_splits)).all()
    return bool(is_inside and leads_on.all())


_SOLVERS = {
    "Sigmoids": Layout("L", slope="L?", intercept="L?"),
    "Temperature": Layout("S", intercept="S"),
    "SparseSVMs": Layout("d M", coef="d M", intercept="M"),
    "LinearCut": Layout("L", coef="L", intercept="L?"),
    "Combination": Layout("K L", weights="K L", intercept="L"),
    "LogisticFit": Layout("d L", coef="d L", intercept="L", label_coef="_ L", C="L"),
    "SoftmaxFit": Layout("d S", coef="d S", intercept="S", C="_"),
    "Scaling": Layout("d kept", columns="kept <d", centre="kept", spread="kept"),
    "DenseSearch": Layout("n d", X="n d", centre="d", factors="n d+2"),
    "SparseSearch": Layout(
        "n d",
        X="n d",
        columns="d n",
        norms="n",
        formats=(lambda search: search.X.format == search.columns.format == "csr", "true"),
    ),
    "Forest": Layout(
        "d L",
        n_features="=d",
        roots="trees",
        feature="splits <d",
        threshold="splits",
        children="splits 2",
        leaves="splits+trees L",
        walks=(_walks_end, "true"),
    ),
    "Network": Layout(
        "d L",
        first=(lambda network: network.layers[0], "d+1 _"),
        last=(lambda network: network.layers[-1], "_ L"),
        layers=(
            lambda net: [len(b) == a.shape[1] + 1 for a, b in pairwise(net.layers)],
            "[_] true",
        ),
    ),
    # scikit-learn's own; ``sklearn_trees.py`` checks the nodes.
    "BaseDecisionTree": Layout(n_features_in_="=d", tree_=(lambda t: t.tree_.n_features, "=d")),
    "BaseForest": Layout(
        n_features_in_="=d",
        estimators_=(lambda forest: [tree.n_features_in_ for tree in forest.estimators_], "[_] =d"),
    ),
}


def _classes_fit(model: Any) -> bool:
    n_labels = len(model.label_names_)
    return model.classes_.shape in ((n_labels, 2), (n_labels if n_labels > 1 else 2,))


def _packed_width(model: Any) -> int:
    n_labels = len(model.label_names_)
    return -(-n_labels // 8) if isinstance(model._packed_sets_, np.ndarray) else n_labels


def _cliques_fit(model: Any) -> list[bool]:
    pairs = zip(model.clique_sets_, model.graph_.clique_index, strict=False)
    return [sets.shape[1] == len(scope) for sets, scope in pairs]


def _classifiers_fit(model: Any) -> list[bool]:
    """Whether each classifier and its calibration score as many classes as its clique has sets."""
    parts = zip(model.clique_sets_, model.estimators_, model.calibrations_, strict=True)
    return [
        len(getattr(classifier, "classes_", sets)) == len(sets)
        and (own is None or np.size(own.intercept) == (len(sets) if len(sets) > 2 else 1))
        for sets, classifier, own in parts
    ]


def _branches_fit(model: Any) -> list[bool]:
    return [
        -1 <= parent < hierarchy.n_labels and (children < hierarchy.n_labels).all()
        for hierarchy, branches in zip(model.hierarchies_, model.branches_, strict=True)
        for parent, children, _ in branches
    ]


def _n_table_entries(crf: Any) -> int:
    return sum(2 ** len(scope) for scope in crf.graph_.clique_index if len(scope) > 2)


def _n_state_inputs(model: Any) -> int:
    kind = model._sequence_input_
    n_projected = 0 if kind == "logit" else len(model._projection_scaling_.columns)
    return n_projected + (kind != "projection")


_ESTIMATORS = {
    "LabelGraphEstimator": Layout(
        "d L",
        n_features_in_="=d",
        feature_names_in_="d",
        column_numbers_="d",
        label_names_="L",
        label_frequencies_="L",
        classes_=(_classes_fit, "true"),
        graph_="L E",
        packed_width=(_packed_width, "=width"),
        _packed_sets_="_ width",
        _row_hashes_="2",
        typical_row_="1 _",
        _reference_="_ L",
        _constant_log_odds_="L",
        edge_weights_="E",
    ),
    "HashSample": Layout(hashes="m", counts="m"),
    # One classifier per label
    "PerLabelEstimator": Layout(
        coef_="L d", intercept_="L", C_="L", estimators_="L", calibrations_="[L] 1"
    ),
    "Calibrated": Layout(sigmoid="1"),
    "ClassifierChain": Layout(
        order_="L <L",
        label_coef_="L L",
        edges=(lambda chain: _lie_on_edges(chain.label_coef_, chain.graph_), "true"),
    ),
    "EnsembleClassifierChain": Layout(chains_="[_] d L"),
    "CHF": Layout(first_stage_="d L", second_stage_="d+L L"),
    # Neighbours
    "Neighbourhood": Layout(
        "k d L",
        k="=k",
        search="n d",
        Y="n L <2",
        enough_rows=(lambda near: near.k < len(near.Y), "true"),
    ),
    "NeighbourEstimator": Layout(k_="=k", _neighbourhood_="k d L", without_copies_="d L"),
    "MLkNN": Layout(log_odds_="k+1 L"),
    "IBLR": Layout(
        _plus_=(lambda model: model._plus_ * model.n_features_in_, "=plus"),
        second_stage_="plus+L L",
    ),
    # Label powersets
    "CliqueEstimator": Layout(
        cliques=(lambda model: model.graph_.clique_index, "G"),
        clique_sets_="[G] S* _ <2",
        scopes=(_cliques_fit, "[G] true"),
        coef_="S d",
        intercept_="S",
        C_="G",
        calibrations_="G",
        estimators_=(_classifiers_fit, "[G] true"),
    ),
    "RAkEL": Layout(clique_weights_="G"),
    # Hierarchies
    "NodeForest": Layout(
        "d L",
        base_rates="L",
        forest="d L",
        tree_bytes=(lambda node: -(-len(node.forest.roots) // 8), "=bytes"),
        unseen="_ bytes",
    ),
    "Branch": Layout(
        "d",
        children="L <_",
        model="d L",
        classifier=(lambda own: hasattr(own.model, "base_rates") or len(own.children) == 1, "true"),
    ),
    "HierarchyForest": Layout(
        hierarchies_="H",
        _columns_="used <d",
        branches_="[H] [_] used",
        nodes=(_branches_fit, "[_] true"),
    ),
    # Random fields
    "CRF": Layout(
        coef_="L d",
        intercept_="L",
        edge_coef_="E d",
        tables=(_n_table_entries, "=entries"),
        clique_weights_="entries",
        base_learner_="d K L",
        field_="K L",
    ),
    "MLCRF": Layout(
        _varies_="L",
        n_varying=(lambda model: model._varies_.sum(), "=V"),
        order_="V <L",
        _scaling_="d kept",
        networks_="[_] kept V",
        training_logits_="_ V",
        _projection_scaling_="d _",
        _sequence_input_=(_n_state_inputs, "=inputs"),
        state_coef_="V inputs",
        intercept_="V",
    ),
    "MMOC": Layout(
        coef_="L d",
        intercept_="L",
        metric_="L L",
        code_="V L",
        code_variances_="V",
        _logit_coef_="d L",
        _logit_intercept_="L",
        calibration_="L L",
    ),
    # Rankers
    "Ranker": Layout(
        constant_labels_="L",
        n_varying=(lambda model: (model.constant_labels_ == 0).sum(), "=V"),
        anchored_=(lambda model: len(model.label_names_) + model.anchored_, "=outputs"),
        threshold_="V",
        sigmoids_="V",
    ),
    "SupportVectorRanker": Layout(
        coef_="outputs d",
        intercept_="outputs",
        scaling_="d kept",
        support_vectors_="m kept",
        dual_coef_="outputs m",
    ),
    "MLTSVM": Layout(plane_norms_="outputs"),
    "BPMLL": Layout(_scaling_="d kept", network_="kept outputs"),
}


def _n_encoded(encoder: Any) -> int:
    n_numbers = sum(kind in ("number", "flag", "date") for kind in encoder.kinds_)
    return n_numbers + sum(encoder.widths)


def _learners_by_view(ensemble: Any) -> dict[str, list[Any]]:
    groups = {"standard": "measured", "ranks": "measured", "tfidf": "counted", "unit": "counted"}
    found: dict[str, list[Any]] = {"measured": [], "counted": [], "all": []}
    for view, learner in ensemble.base_learners_:
        found[groups.get(view, view)].append(learner)
    return found


_FEATURES = {
    "Vocabulary": Layout(
        "d",
        hashes="d",
        rising=(lambda v: v.hashes.dtype == "u4" and (v.hashes[1:] > v.hashes[:-1]).all(), "true"),
    ),
    "Speller": Layout(words="d", costs="d", letters="_"),
    "TextWeights": Layout("d", vocabulary="d", idf="d+1", is_telling="d"),
    "Categories": Layout("c", exact="c", loose="c"),
    "TableEncoder": Layout(
        "d encoded", kinds_="d", vocabularies_="d", width=(_n_encoded, "=encoded")
    ),
    "Views": Layout(
        "d m+g c",
        encoder_="d encoded",
        measured_="m <encoded",
        counted_="c <encoded",
        columns=(lambda v: None if v.encoder_ else np.r_[v.measured_, v.counted_], "_ <d"),
        incomplete_="g <m",
        medians_="m",
        quantiles_="m+g 128",
        centre_="m+g",
        spread_="m+g",
        idf_="c",
    ),
    "TableFeatures": Layout(
        typical_row_="1 _",
        n_features_in_="=d",
        feature_names_in_="d",
        column_numbers_="d",
        views_="d _ _",
    ),
    "Sketch": Layout(
        "d dimensions",
        encoder="d encoded",
        measured="m <encoded",
        counted="c <encoded",
        columns=(lambda s: None if s.encoder else np.r_[s.measured, s.counted], "_ <d"),
        centre="m",
        scale="m",
        idf="c",
        projection="m+c dimensions",
    ),
}


def _factors_agree(model: Any) -> bool:
    """Whether the CRF's factors are as long as those of the held-out rows, which came from it."""
    if model.field_.couplings is None:
        return True
    held_out = model._reference_.potentials.parts[0 if model.set_bonus_ is None else 1]
    pairs = zip(model.field_.couplings.terms, held_out.without_constraints().terms, strict=True)
    return all(own.values.shape[-1] == other.values.shape[-1] for own, other in pairs)


def _text_widths_fit(own: Any) -> bool:
    """Whether the machines and the keywords take as many features as their columns give."""
    widths, others = [len(each.vocabulary) for each in own.weightings_], own.others_
    n_others = len(others.centre_) + len(others.counted_) if others else 0
    wanted = [sum(widths) + n_others, *widths][: len(own.machines_)]
    pairs = zip(own.keywords_, own.encoder.text_vocabularies, strict=True)
    return wanted == [each.coef.shape[0] for each in own.machines_] and all(
        keywords is None or len(keywords.rows_) == len(words) for keywords, words in pairs
    )


def _n_text_scores(own: Any) -> int:
    n_machines = sum(len(each.intercept) for each in own.machines_) // len(own.labels)
    n_machines += len(own.kernel_.bank_.gammas) if own.kernel_ else 0
    return 2 * (n_machines + sum(map(bool, own.keywords_)) + 2 * sum(map(bool, own.names_)))


_STACKING = {
    # Base learners. Each estimate makes two scores.
    "GivenScores": Layout("L 2 L", labels="L", columns="L <L", shift_="L"),
    "CrossFitted": Layout("d 2 L", n_labels_="=L", model_="d L"),
    "KernelRidgeBank": Layout("d K L", basis="m d", gammas="K", coefs="K m L"),
    "KernelRidge": Layout("d K+K L", bank_="d K L"),
    "Trees": Layout("d 2 L", forest_="d L"),
    "Neighbours": Layout(
        "d 2 L",
        centre_="d",
        projection_="d c",
        search_="n c+1",
        weights_="n",
        scales_="n",
        targets_="n L",
        by_rows=(lambda own: own.targets_.format == "csr", "true"),
    ),
    "Keywords": Layout("d 2 L", hits_="d L", rows_="d"),
    "Ensemble": Layout(
        "d K L",
        n_labels_="=distinct",
        places_="L <distinct",
        encoder="d _",
        views_="d m c",
        base_learners_=(
            lambda own: [learner for _, learner in own.base_learners_],
            "[_] _ K* distinct",
        ),
        measured=(lambda own: _learners_by_view(own)["measured"], "[_] m _ distinct"),
        counted=(lambda own: _learners_by_view(own)["counted"], "[_] c _ distinct"),
        all=(lambda own: _learners_by_view(own)["all"], "[_] m+c _ distinct"),
    ),
    "NameMatches": Layout(
        "L",
        vocabulary="d",
        shares="d L+L+W",
        words="_ L <W",
        used=(lambda own: np.unique(own.words), "W"),
    ),
    "TextEnsemble": Layout(
        "d K L",
        labels="L",
        encoder="d _",
        others_="d _ _",
        weightings_="[T] _",
        keywords_="[T] _ 2 L",
        kernel_="_ _ L",
        names_="[T] L",
        spellers_="[T]",
        widths=(_text_widths_fit, "true"),
        scores=(_n_text_scores, "=K"),
    ),
    "NameSimilarity": Layout("e 2 L", directions="L e", spread_="L", rarity_="L"),
    "BestTokens": Layout("e 4 L", centre_="e", directions_="L+L e", means_="L+L"),
    "EmbeddingView": Layout(
        "e K L",
        centre_="e",
        learners=(lambda own: [*own.base_learners_, own.tokens_], "[_] e K* L"),
    ),
    "EmbeddedTexts": Layout(
        "d K L", table="d _", n_labels_="=L", labels="L", fingerprint_="_ e", views_="[_] e K* L"
    ),
    # What is fitted to their scores
    "BaseRates": Layout("L", log_odds="L", unary="L"),
    "ScoreField": Layout("K L", alone="K L", together="K+4 L", couplings="1 L"),
    "TaxonomyField": Layout(
        "2 L", taxonomy="nodes _", graph="L _", alone="14 L", together="8 L", couplings="1 L"
    ),
    "PairCounts": Layout("L", graph="L E", of_edges="E", of_labels="L"),
    "CoupledField": Layout(
        "L",
        counts="L",
        coef="20",
        blank="0 L",
        n_sizes="=S",
        size_scores=(lambda own: own.blank.size_scores, "S"),
    ),
    "NestedField": Layout("L", taxonomy="nodes _", blank="0 L"),
    "SetBonus": Layout("L", sets="S L <2", bonus="S"),
    "Nearness": Layout(
        "d L",
        sketch="d all",
        dimensions="kept <all",
        vectors="m kept",
        base_rates="L",
        totals="m L+1",
        distances="knots",
        shares="knots",
    ),
    "RelativeMetaLearner": Layout("d K L", combination="K+2 L", nearness="d L"),
    "HeldOutTruth": Layout("n L", Y="n L", weights="n", groups="n", support="L", rare_counts="3 L"),
    "LabelGraphClassifier": Layout(
        _reference_="n L",
        _held_out_truth_="n L",
        base_learners_="[_] d K* L",
        blend_="K L",
        relative_meta_learner_="d K L",
        field_="2 L",
        shortlist_field_="L",
        shortlister_="d L",
        set_bonus_="L",
        base_rates_="L",
        factors=(_factors_agree, "true"),
    ),
}


def _are_rows(*matrices: Any) -> bool:
    """Whether sparse matrices are in CSR form, with no more than their kernels can index."""
    return all(own.format == "csr" and own.nnz < 2**31 for own in matrices)


# Here d counts X's columns, f the features made of them, c the sparse ones among those, and C the
# candidates of a row.
_SHORTLISTS = {
    "TextRows": Layout("c", vocabulary="c", idf="c+1"),
    "Landmarks": Layout("c e", centres="c e", squares="c", some=(lambda m: len(m.squares), "true")),
    "ColumnEmbeddings": Layout("d T e", table="d _", fingerprint_="_ e", centres_="T e"),
    "FeatureMap": Layout(
        "d",
        table="d _",
        embeddings="d T _",
        views_="d _ _",
        texts_="[T] _",
        landmarks_="[_] _ _",
    ),
    "NameIndex": Layout(
        "c L", whole="L c", exact="L c", index="c L", formats=(lambda own: _are_rows(*own), "true")
    ),
    "LabelSVMs": Layout(
        "f L", coef="L f", intercept="L", formats=(lambda own: _are_rows(own.coef), "true")
    ),
    "Scorers": Layout(
        "c f C L",
        by_row="c n",
        on="n L",
        by_centroid="c L",
        machines="f L",
        counts="L",
        frequent="C <L",
        distinct=(lambda own: np.unique(own.frequent), "C"),
        formats=(lambda own: _are_rows(own.by_row, own.on, own.by_centroid), "true"),
    ),
    "Shortlister": Layout(
        "d L",
        labels="L",
        features_="d",
        n_keys=(lambda own: own.features_.widths[0], "=c"),
        n_features=(lambda own: own.features_.widths[1], "=f"),
        names_="c L",
        scorers_="c f C L",
        reranker_="_ 1",
        n_candidates_="=C",
        n_listed_=(lambda own: 0 < own.n_listed_ <= own.n_candidates_, "true"),
    ),
}

#: By the name of a class or base class. An object's layouts share their axes.
LAYOUTS = _POTENTIALS | _SOLVERS | _ESTIMATORS | _FEATURES | _STACKING | _SHORTLISTS
