"""Construction and execution of OR-Tools models.

`AssignmentModel` assigns blocks to clusters, and `ClusteringModel` adds every constraint of a `Problem` to it.

A kind of `GlobalConstraint` needs one module in `encoders/`, and one case in `encoders/dispatch.py`. Its function
takes the constraint and a `ConstraintEncoder`, and is the same for a hard and a soft constraint:

    def encode_size_bound(constraint: SizeBound, encoder: ConstraintEncoder) -> None:
        model = encoder.model
        for cluster in range(model.k):
            is_used = model.used_literals[cluster]
            encoder.bound_sum(encoder.row_literals[:, cluster], 1, lower_bound=constraint.size, conditions=[is_used])

A variable is an index, `~v` negates the Boolean `v`, and every variable is non-negative.

    encoder.problem
    encoder.row_literals                       (n_rows, k): the row is in the cluster; all false for an outlier
    encoder.row_outlier_literals               (n_rows,)
    encoder.get_same_literals(rows, rows)      cached and fully reified; an outlier shares no cluster
    model.used_literals                        (k,): the cluster has a row; constant true unless k is free
    model.true_literal
    model.add_or_literals, add_and_literals    reified disjunctions and conjunctions
    model.builder                              the `CpSatModelBuilder`, for auxiliary variables and their definitions

These three state the constraint. If it is hard, they hold under its enforcement literal. If it is soft, they add
`amount` times its weight to the cost, where the amounts must add up to the evaluator's `GlobalViolation.amount`.

    encoder.require_clauses(literals, amount)  each row of `literals` has a true literal
    encoder.bound_sum(variables, coefficients, lower_bound, upper_bound, conditions, amount)
    encoder.add_violations(variables, amount)  each variable is 0

For alternatives, `linear_sums.require_sum` bounds a sum under literals of the encoder's own, and
`linear_sums.add_excess_variable` measures its violation. What an encoder adds in any other way must be satisfiable by
every clustering. A model that decides feasibility skips the soft constraints.

Cluster c is `problem.names[c]`. The other clusters are interchangeable, which symmetry breaking relies on: an encoder
that distinguishes them must set `model.has_interchangeable_clusters = False`. An encoder raises `ModelTooLargeError`,
usually through `model.reserve_constraints(count)`, if it cannot encode an instance; the verdict is then unknown.
"""
