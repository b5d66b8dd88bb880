"""The learned default on large tables: solve under the Euclidean distance first, and learn only if that falls short."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

from clp.dataset.transforms import LearningResult
from clp.learning.euclidean_screening import describe_euclidean_fit
from clp.problem.job import Job
from clp.results.check import Check
from clp.results.clustering import Result
from clp.runtime.context import ContextExpiredError, RandomStream, RunContext
lazy from clp.learning.fit_job import fit_metric_and_k


def solve_screened_job(job: Job, context: RunContext, solve: Callable[[Job], Result | Check]) -> Result | Check:
    """Return the result of `solve` under the default distance of `job`, which has a fixed k.

    The Euclidean result stands if no distance is learned, or if `context` expires before the second result.
    """
    result = solve(replace(job, is_metric_default=False))
    if isinstance(result, Check) or context.is_expired:
        return result
    evidence = describe_euclidean_fit(result.problem, result.labels, context.create_rng(RandomStream.TRAINING_PAIRS))
    learned: LearningResult | None = LearningResult(notes=(f"distance auto chose euclidean: {evidence}",))
    if evidence is None:
        learned_job = fit_metric_and_k(replace(job, metric_learner="auto"), context, "auto")[0]
        learned = learned_job.learned
        if learned is not None and learned.transforms:
            with contextlib.suppress(ContextExpiredError):
                learned_result = solve(replace(learned_job, metric_learner=None, is_metric_default=False))
                if isinstance(learned_result, Result):
                    return learned_result
            learned = LearningResult(notes=(f"distance auto chose euclidean: {context.expiry_reason}",))
    return replace(result, job=replace(result.job, learned=learned))
