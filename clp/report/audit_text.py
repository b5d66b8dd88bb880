"""The text summary and JSON document of `clp audit`."""

from typing import TYPE_CHECKING

from clp.diagnostics.formatting import format_count
from clp.report.json_documents import JsonDocument, build_job_document, build_warning_documents
from clp.report.text_layout import align_columns, join_sections, truncate_text

if TYPE_CHECKING:
    from clp.results.audit import Audit, SourceErrorRate

MIN_REPORTED_PROBABILITY = 0.05
_MAX_SHOWN_SUSPECTS = 20
_MAX_SHOWN_SOURCES = 12
_LOW_AGREEMENT_THRESHOLD = 0.75
_HIGH_ERROR_RATE_THRESHOLD = 0.25
_MIN_STATEMENTS_FOR_FIT_NOTE = 20


def format_audit_headline(audit: Audit) -> str:
    """Return the estimated error rate and the flagged statement count."""
    total = format_count(len(audit.ranked_links), "statement")
    flagged = f"{audit.flagged_count:,}" if audit.flagged_count else "none"
    return f"about {audit.error_rate:.1%} of {total} wrong; {flagged} more likely wrong than right"


def format_audit_notes(audit: Audit) -> list[str]:
    """Return notes on how well the geometry fits the constraints, followed by `audit.notes`."""
    notes = [f"{audit.geometry_agreement:.0%} of the constrained rows belong to their nearest center"]
    if audit.geometry_agreement < _LOW_AGREEMENT_THRESHOLD:
        notes[0] += ", so distances had little weight"
    if audit.error_rate > _HIGH_ERROR_RATE_THRESHOLD and len(audit.ranked_links) >= _MIN_STATEMENTS_FOR_FIT_NOTE:
        notes.append("this error rate can also mean that the features or the cluster count do not fit the constraints")
    return [*notes, *audit.notes]


def format_probability(probability: float) -> str:
    """Return `probability` as a percentage, capped at `>99%` because sampling cannot establish certainty."""
    return f"{probability:.0%}" if probability < 0.99 else ">99%"


def compute_file_error_rates(audit: Audit) -> list[tuple[str, float, str]]:
    """Return (file, error rate, breakdown by statement kind) for each file, by descending error rate."""
    sources_by_file: dict[str, list[SourceErrorRate]] = {}
    for source in audit.sources:
        sources_by_file.setdefault(source.file, []).append(source)
    entries = []
    for file, sources in sources_by_file.items():
        error_count = sum(source.error_rate * source.statement_count for source in sources)
        statement_count = sum(source.statement_count for source in sources)
        breakdown = ", ".join(
            f"{source.error_rate:.0%} of {format_count(source.statement_count, source.kind)}" for source in sources
        )
        entries.append((file, error_count / statement_count, breakdown))
    return sorted(entries, key=lambda entry: -entry[1])


def format_audit(audit: Audit) -> str:
    """Return the overall error rate, the error rate per file and the top suspects."""
    header = [f"audit: {format_audit_headline(audit)}", *(f"  {note}" for note in format_audit_notes(audit))]
    rows = [(file, f"{rate:.1%} wrong", breakdown) for file, rate, breakdown in compute_file_error_rates(audit)]
    file_lines = align_columns(rows[:_MAX_SHOWN_SOURCES], right_aligned=[1])
    if len(rows) > _MAX_SHOWN_SOURCES:
        file_lines.append(f"  and {format_count(len(rows) - _MAX_SHOWN_SOURCES, 'more file')}")
    return join_sections(header, file_lines, _format_suspect_lines(audit))


def _format_suspect_lines(audit: Audit) -> list[str]:
    rows = []
    for suspect in audit.list_top_suspects(_MAX_SHOWN_SUSPECTS):
        if suspect.probability >= MIN_REPORTED_PROBABILITY:
            text = truncate_text(suspect.rule or suspect.description, 90)
            rows.append((format_probability(suspect.probability), str(suspect.span), text))
            if suspect.rule:
                example = truncate_text(suspect.description, 70)
                rows.append(("", "", f"(the probability per match; likeliest wrong: {example})"))
    if not rows:
        return [f"none is even {MIN_REPORTED_PROBABILITY:.0%} likely to be wrong"]
    lines = align_columns([("wrong", "where", "says"), *rows], right_aligned=[0], indent="")
    if (omitted_count := audit.flagged_count - _MAX_SHOWN_SUSPECTS) > 0:
        lines.append(f"and {omitted_count:,} more at 50% or over, which `--json` lists")
    return lines


def build_audit_document(audit: Audit) -> JsonDocument:
    """Return the JSON document of `audit`, which lists every suspect."""
    return build_job_document(audit.job) | {
        "seconds": dict(audit.seconds),
        "suspects": [
            {
                "file": suspect.file,
                "line": suspect.line,
                "probability": suspect.probability,
                "relation": suspect.relation,
                "rows": suspect.rows,
                "cluster": suspect.cluster,
                "rule": suspect.rule,
            }
            for suspect in audit.suspects
        ],
        "warnings": build_warning_documents(audit.warnings),
        "notes": audit.notes,
        "share_wrong": audit.error_rate,
        "sources": [
            {
                "file": source.file,
                "kind": source.kind,
                "statements": source.statement_count,
                "share_wrong": source.error_rate,
            }
            for source in audit.sources
        ],
        "geometry_agreement": audit.geometry_agreement,
    }
