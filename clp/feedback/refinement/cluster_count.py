"""The `clusters` setting that a set of edits requires, and the rules with that setting."""

from dataclasses import dataclass, replace
from pathlib import Path

from clp.diagnostics.errors import raise_input_error
from clp.grounding.settings import read_settings
from clp.runtime.text_decoding import decode_text
from clp.syntax import nodes
from clp.syntax.parser import parse_source
from clp.syntax.tokens import SourceText

GENERATED_SOURCE_NAME = "<edits>"
_THRESHOLD_FACTOR = 1.25  # by which one step changes the distance in `clusters any within`


@dataclass(frozen=True, slots=True)
class ClusterCountEdit:
    """A replacement of the `clusters` statement of `program`."""

    program: nodes.Program
    setting: str | None  # the new statement; None if the existing one is unchanged

    @classmethod
    def from_program(
        cls, program: nodes.Program, cluster_count: int, granularity_step: int, row_count: int
    ) -> ClusterCountEdit:
        """`cluster_count` includes the splits and merges. `granularity_step` is 1 for finer and -1 for coarser."""
        settings = read_settings(program)
        if settings.distance_threshold == 0 and granularity_step:
            message = "`clusters any` has no distance threshold for `--finer` or `--coarser` to change"
            raise_input_error("E666", message, help="use `--split` or `--merge`, or change the weights of the links")
        if settings.distance_threshold is not None:
            threshold = settings.distance_threshold / _THRESHOLD_FACTOR**granularity_step
            return cls(program, f"clusters any within {threshold:.4g}" if granularity_step else None)
        if settings.cluster_file is not None:
            if granularity_step:
                message = "`--finer` and `--coarser` cannot change the clusters of `clusters from`"
                raise_input_error("E283", message, settings.cluster_file.span, help="add or remove a row of that table")
            return cls(program, None)
        k = cluster_count + granularity_step
        if not 1 <= k <= row_count:
            message = "one cluster cannot be made coarser" if granularity_step < 0 else "every row is a cluster already"
            raise_input_error("E733", message)
        return cls(program, None if settings.fixed_k == k else f"clusters {k}")

    @property
    def replaced_settings(self) -> list[nodes.SettingNode]:
        if self.setting is None:
            return []
        statements = self.program.statements
        return [node for node in statements if isinstance(node, nodes.SettingNode) and node.name == "clusters"]

    @property
    def setting_line(self) -> str:
        """The line that precedes the generated statements; empty if the setting is unchanged."""
        if self.setting is None:
            return ""
        if replaced := self.replaced_settings:
            return f"{self.setting}  # replaces `{replaced[0].source_range.single_line_text}`\n"
        return f"{self.setting}\n"

    def build_program(self, statements: str) -> nodes.Program:
        """Return the program with the new setting and the source text `statements` appended."""
        replaced_ids = set(map(id, self.replaced_settings))
        retained = [node for node in self.program.statements if id(node) not in replaced_ids]
        parsed = parse_source(SourceText(GENERATED_SOURCE_NAME, self.setting_line + statements, Path()))
        generated = [node for node in parsed if not isinstance(node, nodes.IncludeNode)]
        return replace(self.program, statements=(*retained, *generated))

    def rewrite_rules(self, rules: object, statements: str) -> str | None:
        """Return the text of `rules` with the new setting and `statements`; None if the old one is included."""
        source_ranges = [setting.source_range for setting in self.replaced_settings]
        if any(source_range.source.name != self.program.name for source_range in source_ranges):
            return None
        if source_ranges:
            text = source_ranges[0].source.text
        elif self.program.name == nodes.Program().name:
            text = str(rules)
        else:
            text = decode_text(self.program.files[0].read_bytes(), self.program.name)
        for source_range in reversed(source_ranges):
            text = f"{text[: source_range.start]}{self.setting}{text[source_range.end :]}"
        appended_text = statements if source_ranges else self.setting_line + statements
        return "\n\n".join(part for part in (text.rstrip(), appended_text.rstrip()) if part) + "\n"
