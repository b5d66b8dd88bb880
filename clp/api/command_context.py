"""The set-up that the commands share: reading the inputs, grounding the rules and timing the stages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from clp.api.output_files import OutputFiles
from clp.dataset.table import Table
from clp.features.fit import build_features
from clp.grounding.feature_space import FeatureBuilder
from clp.grounding.ground_program import ground_program
from clp.pipeline.inputs import RulesSource, read_inputs
from clp.problem.job import Job
from clp.runtime.context import RunContext
from clp.runtime.run_options import READING_ACTIVITY, RunOptions, validate_integer
from clp.runtime.stage_timer import StageTimer
from clp.syntax.nodes import Program

_DEFAULT_TIME_LIMIT_BY_METHOD = {"exact": 60.0, "cpsat": 60.0}  # seconds


def build_default_run_options() -> RunOptions:
    """Return the options of a command that takes none: seed 0, all cores and no time limit."""
    return RunOptions.from_arguments(0, None, None, None, None)


@dataclass(frozen=True, slots=True)
class CommandContext:
    """The run options, output files and stage timer of one call of a public function."""

    run_options: RunOptions
    outputs: OutputFiles
    timer: StageTimer = field(default_factory=StageTimer)
    argument_tables: Mapping[str, Any] = field(default_factory=dict)  # `seeds=`, `links=` and `scores=`, or None

    def load_job(
        self, data: Any, rules: RulesSource, k: int | None, must_link: ArrayLike | None, cannot_link: ArrayLike | None
    ) -> Job:
        """Validate `k`, read `data` and `rules`, and ground the rules on the table."""
        k = validate_cluster_count(k)
        program, table = self.read_inputs(data, rules)
        return self.build_job(program, table, k, must_link, cannot_link)

    def read_inputs(self, data: Any, rules: RulesSource) -> tuple[Program, Table]:
        """Parse `rules` and read `data`, for a command that inspects them before `build_job`."""
        self.run_options.report_progress(READING_ACTIVITY, None)
        return read_inputs(data, rules, self.timer)

    def build_job(
        self,
        program: Program,
        table: Table,
        k: int | None,
        must_link: ArrayLike | None = None,
        cannot_link: ArrayLike | None = None,
        feature_builder: FeatureBuilder = build_features,
    ) -> Job:
        """Start the time limit and ground `program` on `table`.

        Raises `InputError` if an output would overwrite a file that the grounding read.
        """
        with self.timer.time_stage("compile"), self.run_options.limit_grounding():
            job = ground_program(
                program,
                table,
                k=k,
                must_link=must_link,
                cannot_link=cannot_link,
                feature_builder=feature_builder,
                argument_tables=self.argument_tables,
            )
        self.outputs.protect_inputs(job.input_paths)
        return job

    def run_task[T](self, activity: str, task: Callable[[RunContext], T]) -> T:
        """Run `task` interruptibly as the `solve` stage, and report `activity` to the progress callback."""
        with self.timer.time_stage("solve"):
            return self.run_options.run_task(activity, task)


def validate_cluster_count(k: int | None) -> int | None:
    """Return the argument `k` as an `int` or None. Raises `InputError` unless it is a positive integer or None."""
    return None if k is None else validate_integer("k", k, 1)


def resolve_time_limit(method: str, time_limit: float | None) -> float | None:
    """Return `time_limit` in seconds, or the default of `method` if it is None."""
    return _DEFAULT_TIME_LIMIT_BY_METHOD.get(method) if time_limit is None else time_limit
