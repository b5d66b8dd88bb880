"""Simulated annealing over the blocks of a contraction, for problems where the constraints decide the clustering.

`solve.run_annealing` is the entry point. `restarts` schedules runs on two `worker`s. A run repeats the kernels in
`metropolis` (moves, swaps and `chains`) and `relocation`, which reach the problem only through `terms`. `packing`
repairs limits that are too narrow for them.

Adding a constraint kind
------------------------
Write one module in `kinds/` (`limits.py` is a short model) and add a line to each function of `terms.py`. The module
has a named tuple of arrays whose first field is `is_used`, and four functions:

- `build_x(problem, contraction, ...)` returns the tuple for a partition in which every block is in the cluster
  `OUTLIER`; labels are then loaded by ordinary moves. It is called once per worker. An unused kind returns empty
  arrays *of the same dtypes and dimensions*, C-contiguous and writable, so that the kernels compile only once.
- `compute_x_cost(x, partition, cluster, entering, leaving)` returns the change in `(cost, penalty)` if the block
  `entering` replaces the block `leaving` in `cluster`, and changes nothing. Either block may be `NO_BLOCK`, and
  `cluster` is never `OUTLIER`. A move, a swap or a chain is the sum of one such *exchange* per cluster. `cost` is
  `unit * weight * amount` for a soft constraint. `penalty` is a hard violation, counted in misplaced rows, times an
  adaptive weight that the kind stores (see `penalties.py`). Report any work above 10 ns to `add_work`.
- `apply_x_move(x, partition, block, source, target)` updates the tuple, just before `partition` changes. Either
  cluster may be `OUTLIER`. Moving back must restore the state.
- `measure_x(x, partition)` returns `(cost, violation)` of the whole solution, and passes each weight through
  `adapt_weight`. It runs about once per two proposals per block. `violation` must be exactly 0 if and only if the
  evaluator accepts the hard constraints.

A kind is *local* if each cluster's cost depends only on that cluster's members, and an exchange can be computed
exactly: call it from `_compute_local_cost`. Otherwise it is *estimated*, like `medoids.py`: call it from
`estimate_exchange`, where an optimistic estimate loses nothing but time, and let `apply_x_move` return the exact
change, which `apply_move` adds. Every accepted proposal is executed block by block, and rolled back if its exact
change is too large or `is_move_allowed` vetoes a step.

`connected by` has its own moves, in `regions`, which use every kind through `terms`.

Related places: `formulation.py` has the required clusters and the opening costs; `neighbors.py` builds the graph along
which moves are proposed; `initial.py` draws the first labels; `cell_table.py` counts per key and cluster in linear
memory; `clp.solvers.search_selection` decides which problems come here.

Kernels receive the tuples by reference (`clp.numerics.references`), so a call costs the same whatever a tuple holds,
and a scalar that changes is an array of one entry. Cast integer arguments with `to_int64`, or a callee compiles twice.

Testing a kind
--------------
Compiling takes half a minute, so develop with `NUMBA_DISABLE_JIT=1`. `tests/support/annealing.py` has
`assert_terms_match_evaluator(problem)`, which checks all four functions against the evaluator on random moves in a
fraction of a second. A whole search of 8 rows runs uncompiled in seconds with `RunContext(effort=0.05)`.
"""
