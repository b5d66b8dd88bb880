"""Results as JSON. Every command writes the common keys, with `null` where one does not apply; some add more."""

import json
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from clp.diagnostics.errors import Diagnostic, Span
from clp.problem.cluster_count import CountResult
from clp.problem.conflicts import BoundSuggestion, Conflict, Fact
from clp.problem.job import Job

if TYPE_CHECKING:
    from clp.results.check import Check
    from clp.results.clustering import Clustering, Result
    from clp.results.row_move import RowMove
    from clp.results.score import ExternalMetrics, ScoreResult

JsonDocument = dict[str, Any]

_VALUE_KEYS = (
    "status",
    "method",
    "k",
    "rows",
    "features",
    "objective",
    "sse",
    "unit",
    "penalty",
    "outliers",
    "learned",
)
_BOUND_KEYS = ("lower_bound", "upper_bound", "gap")
_LIST_KEYS = ("clusters", "violations", "conflicts", "relaxed", "moved", "suspects", "warnings", "notes")


def serialize_document(document: JsonDocument) -> str:
    """Return `document` as JSON with one top-level key per line. Non-finite top-level floats become `null`."""
    return "{\n" + ",\n".join(f' "{key}": {_encode_value(value)}' for key, value in document.items()) + "\n}\n"


def _encode_value(value: Any) -> str:
    is_non_finite = isinstance(value, float) and not math.isfinite(value)
    return json.dumps(None if is_non_finite else value, ensure_ascii=False)


def build_result_document(result: Result) -> JsonDocument:
    """Return the document of `clp solve`."""
    return build_clustering_document(result) | {
        "status": result.status,
        "method": result.method,
        "lower_bound": result.lower_bound,
        "upper_bound": result.upper_bound,
        "gap": result.gap,
        "seconds": dict(result.seconds),
        "moved": [serialize_row_move(move) for move in result.moved],
        "relaxed": [_serialize_fact(fact) for fact in result.relaxed],
        "notes": result.notes,
        **({} if result.cluster_count is None else {"cluster_count": _serialize_count(result.cluster_count)}),
    }


def build_check_document(check: Check) -> JsonDocument:
    """Return the document of `clp check`, or of a solve that found no solution."""
    return build_job_document(check.job) | {
        "status": check.status,
        "method": check.method,
        "seconds": dict(check.seconds),
        "conflicts": [_serialize_conflict(conflict) for conflict in check.conflicts],
        "notes": [check.unknown_reason.message, *check.unknown_reason.notes] if check.unknown_reason else [],
        "rules": [
            {
                "file": rule.file,
                "line": rule.line,
                "rows": rule.row_count,
                "pairs": rule.pair_count,
                "example": rule.example,
                "evidence": rule.evidence,
            }
            for rule in check.rules
        ],
    }


def build_score_document(score_result: ScoreResult) -> JsonDocument:
    """Return the document of `clp score`."""
    return build_clustering_document(score_result) | {
        "status": score_result.status,
        "seconds": dict(score_result.seconds),
        "notes": score_result.notes,
        "truth": None if score_result.truth is None else _serialize_metrics(score_result.truth),
    }


def build_job_document(job: Job) -> JsonDocument:
    """Return all common keys; those that `job` does not determine are null or empty."""
    return {
        **dict.fromkeys((*_VALUE_KEYS, *_BOUND_KEYS, "seconds")),
        **{key: [] for key in _LIST_KEYS},
        "k": job.problem.k,
        "rows": job.problem.n_rows,
        "features": job.features.names,
        "unit": job.problem.unit,
        "warnings": build_warning_documents(job.warnings),
    }


def build_clustering_document(clustering: Clustering) -> JsonDocument:
    """Return the job document with the objective, clusters and violations of `clustering`."""
    return build_job_document(clustering.job) | {
        "k": clustering.k,
        "objective": clustering.objective,
        "sse": clustering.sse,
        "penalty": clustering.penalty,
        "outliers": len(clustering.outliers) if clustering.problem.max_outliers else None,
        "learned": clustering.job.learned and clustering.job.learned.to_summary_dict(),
        "clusters": [
            {
                "name": cluster.name,
                "size": cluster.size,
                "description": cluster.description,
                "exemplars": cluster.exemplars,
            }
            for cluster in clustering.clusters
        ],
        "violations": [
            {"file": file, "line": line, "broken": violation_count, "cost": cost, "hard": is_hard}
            for file, line, violation_count, cost, is_hard in clustering.violations
        ],
    }


def build_warning_documents(warnings: Iterable[Diagnostic]) -> list[JsonDocument]:
    """Return the code, message, file and line of each warning."""
    return [{"code": warning.code, "message": warning.message, **_serialize_span(warning.span)} for warning in warnings]


def _serialize_metrics(metrics: ExternalMetrics) -> JsonDocument:
    return {
        "rows": metrics.row_count,
        "classes": metrics.class_count,
        "ari": metrics.ari,
        "nmi": metrics.nmi,
        "purity": metrics.purity,
        "precision": metrics.precision,
        "recall": metrics.recall,
        "f1": metrics.f1,
    }


def _serialize_count(count: CountResult) -> JsonDocument:
    return {
        "by": count.cost_attribute,
        "value": count.value,
        "upper_bound" if count.is_maximized else "lower_bound": count.bound,
        "proven": count.is_proven_optimal,
        "unused": count.unused_names,
    }


def _serialize_span(span: Span | None) -> JsonDocument:
    return {"file": span and span.file, "line": span and span.line}


def serialize_row_move(move: RowMove) -> JsonDocument:
    return {"row": move.row, "from": move.source, "to": move.target}


def _serialize_fact(fact: Fact) -> JsonDocument:
    document = _serialize_span(fact.place) | {"rows": fact.rows, "relation": fact.relation}
    optional_fields = {"cluster": fact.cluster, "evidence": fact.evidence}
    return document | {key: value for key, value in optional_fields.items() if value is not None}


def _serialize_conflict(conflict: Conflict) -> JsonDocument:
    distinct_spans = {str(fact.place): fact.place for fact in conflict.facts}.values()
    return {
        "kind": conflict.kind,
        "minimal": conflict.minimal,
        "rows": conflict.rows,
        "statements": [_serialize_span(span) for span in distinct_spans],
        "code": conflict.diagnostic.code,
        "message": conflict.diagnostic.message,
        "facts": [_serialize_fact(fact) for fact in conflict.facts],
        "suggestion": conflict.suggestion and _serialize_suggestion(conflict.suggestion),
    }


def _serialize_suggestion(suggestion: BoundSuggestion) -> JsonDocument:
    fields = {"limit": suggestion.text, "bound": suggestion.value, "nearest": suggestion.is_nearest}
    return _serialize_span(suggestion.place) | fields
