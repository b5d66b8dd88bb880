"""The syntax tree. Each node's `source_range` is the source text that it was parsed from."""

from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from clp.syntax.tokens import Token

CLUSTER_CONDITIONS = ("same", "different", "label")
MAX_NESTING_DEPTH = 64  # of a condition; well within Python's recursion limit


@dataclass(frozen=True, slots=True)
class OperationNode:
    """An operator with its operands: `and`, `or`, `not`, `in`, a comparison, or arithmetic (`-` may have one)."""

    operator: str
    operands: tuple[ExpressionNode, ...]
    source_range: Token
    depth: int


@dataclass(frozen=True, slots=True)
class CallNode:
    """A column, function, relation or defined condition, with its arguments."""

    name: Token
    operands: tuple[ExpressionNode, ...]
    source_range: Token
    depth: int


ExpressionNode = Token | OperationNode | CallNode


def get_source_range(expression: ExpressionNode) -> Token:
    return expression if isinstance(expression, Token) else expression.source_range


@dataclass(frozen=True, slots=True)
class WeightNode:
    """`soft`, `weight W`, `confidence P` or `required`."""

    keyword: Token
    number: Token | None
    is_per_pair: bool


SettingName = Literal[
    "clusters",
    "cluster count",
    "id",
    "rows from",
    "missing",
    "ignore",
    "scale",
    "distance",
    "distances from",
    "objective",
    "unit",
    "outliers",
    "rows weighted by",
    "centers",
]


@dataclass(frozen=True, slots=True)
class SettingNode:
    name: SettingName
    values: tuple[Token, ...]
    source_range: Token


@dataclass(frozen=True, slots=True)
class FeatureItemNode:
    function: Token | None  # `category`, `location`, `log`, `tags` or `text`
    columns: tuple[Token, ...]
    multiplier: Token | None
    uses_char_ngrams: bool = False  # of `text`: character trigrams instead of words


@dataclass(frozen=True, slots=True)
class DescriptionNode:
    """`describe by`."""

    items: tuple[FeatureItemNode, ...]
    source_range: Token


@dataclass(frozen=True, slots=True)
class FeatureListNode:
    items: tuple[FeatureItemNode, ...]
    source_range: Token


@dataclass(frozen=True, slots=True)
class OrderNode:
    """`order COLUMN: "a", "b"`, or `order COLUMN alphabetical` if `levels` is None."""

    column: Token
    levels: tuple[Token, ...] | None
    source_range: Token


@dataclass(frozen=True, slots=True)
class IncludeNode:
    file: Token
    source_range: Token


@dataclass(frozen=True, slots=True)
class LinkNode:
    """A link between named rows."""

    is_must_link: bool
    rows: tuple[Token, ...]
    weight_clause: WeightNode | None
    source_range: Token


@dataclass(frozen=True, slots=True)
class LinkTableNode:
    is_must_link: bool | None  # None where the table has a `link` column
    file: Token
    weight_clause: WeightNode | None
    source_range: Token
    skips_unknown: bool = False


@dataclass(frozen=True, slots=True)
class PreviousNode:
    file: Token
    weight_clause: WeightNode | None  # the cost of moving a row; None means no cost
    source_range: Token


@dataclass(frozen=True, slots=True)
class MovesNode:
    comparator: Token
    amount: Token  # a NUMBER or a PERCENTAGE
    weight_clause: WeightNode | None
    source_range: Token


@dataclass(frozen=True, slots=True)
class ExtentNode:
    keyword: Token  # `diameter` or `radius`
    comparator: Token
    bound: Token
    is_kilometers: bool
    weight_clause: WeightNode | None
    source_range: Token


@dataclass(frozen=True, slots=True)
class ConnectivityNode:
    body: ExpressionNode  # over the variables `x` and `y`
    weight_clause: WeightNode | None
    source_range: Token


@dataclass(frozen=True, slots=True)
class ScoreTableNode:
    file: Token
    cannot_link_weight: WeightNode | None  # a factor on the weights of the scores below 0.5
    skips_unknown: bool
    source_range: Token


@dataclass(frozen=True, slots=True)
class SeedNode:
    """`seed`, or a `label` or `not label` of one named row."""

    name: Token
    is_positive: bool
    rows: tuple[Token, ...]
    weight_clause: WeightNode | None
    source_range: Token


@dataclass(frozen=True, slots=True)
class SeedTableNode:
    file: Token
    weight_clause: WeightNode | None
    source_range: Token


@dataclass(frozen=True, slots=True)
class SeedColumnNode:
    column: Token
    weight_clause: WeightNode | None
    source_range: Token


@dataclass(frozen=True, slots=True)
class PairRuleNode:
    is_must_link: bool
    head: tuple[Token, ...]  # two variables or named rows
    body: ExpressionNode
    weight_clause: WeightNode | None
    source_range: Token


@dataclass(frozen=True, slots=True)
class LabelRuleNode:
    name: Token  # a cluster's name, or a variable over clusters
    is_positive: bool
    head: tuple[Token, ...]  # one variable or named row
    body: ExpressionNode
    weight_clause: WeightNode | None
    source_range: Token


@dataclass(frozen=True, slots=True)
class RelationNode:
    name: Token
    file: Token
    source_range: Token


@dataclass(frozen=True, slots=True)
class DefinitionNode:
    name: Token
    parameters: tuple[Token, ...]
    body: ExpressionNode
    source_range: Token


@dataclass(frozen=True, slots=True)
class AggregateNode:
    """The sum of `value` (default: 1) over the rows that satisfy `body` (default: all)."""

    row: Token  # the variable
    value: ExpressionNode | None
    body: ExpressionNode | None


@dataclass(frozen=True, slots=True)
class LimitNode:
    """One clause of a limit statement. With neither bound it is `balanced`. A bound is a NUMBER, a PERCENTAGE
    or the name of a cluster attribute.
    """

    keyword: Token  # `size`, `sum`, `mean`, `count`, `share`, `distinct` or `clusters`
    subject: Token  # the word with its brackets
    aggregate: AggregateNode | None  # None for a size
    lower_bound: Token | None
    upper_bound: Token | None
    is_strict: bool  # `<` or `>`
    cluster: Token | None
    weight_clause: WeightNode | None
    source_range: Token
    tolerance: Token | None = None  # after `balanced within`
    is_not_equal: bool = False  # `!=`, whose value is both bounds
    distinct_column: Token | None = None
    per_column: Token | None = None
    alternatives: tuple[LimitNode, ...] = ()  # the clauses after `or`

    @property
    def is_plain_total_limit(self) -> bool:
        """Whether this is one range or balance of a `size`, `count` or `sum`, without `per`."""
        is_total = self.keyword.key in ("size", "count", "sum")
        return is_total and not (self.per_column or self.alternatives or self.is_not_equal)

    @property
    def clauses(self) -> tuple[LimitNode, ...]:
        return (self, *self.alternatives)


@dataclass(frozen=True, slots=True)
class HeadNode:
    """`same` or `different` of two rows, or `label` or `not label` of one."""

    rows: tuple[Token, ...]  # variables or named rows
    name: Token | None  # the cluster of a `label`
    is_positive: bool


@dataclass(frozen=True, slots=True)
class AlternativesNode:
    """Heads joined by `or`, at least one of which holds wherever `body` does."""

    alternatives: tuple[HeadNode, ...]
    body: ExpressionNode | None
    weight_clause: WeightNode | None
    source_range: Token

    @property
    def head(self) -> tuple[Token, ...]:
        """The distinct variables and named rows of the alternatives, in order."""
        return tuple({get_term_key(row): row for head in self.alternatives for row in head.rows}.values())


@dataclass(frozen=True, slots=True)
class ForEachNode:
    """`for each subject if condition: count(...) BOUNDS`."""

    subject: Token
    condition: ExpressionNode | None
    count: LimitNode
    weight_clause: WeightNode | None
    source_range: Token


def get_term_key(term: Token) -> tuple[bool, str]:
    """Return a key that is equal for two occurrences of one variable or of one row id."""
    return term.is_name, term.key if term.is_name else term.value


def is_cluster_condition(call: CallNode, declared_names: Container[str]) -> bool:
    """Return whether `call` reads the clustering. A column takes one argument, and a declared name takes priority."""
    return call.name.key in CLUSTER_CONDITIONS and len(call.operands) == 2 and call.name.key not in declared_names


ConstraintNode = (
    LinkNode
    | LinkTableNode
    | ScoreTableNode
    | PreviousNode
    | MovesNode
    | ExtentNode
    | ConnectivityNode
    | SeedNode
    | SeedColumnNode
    | SeedTableNode
    | PairRuleNode
    | LabelRuleNode
    | AlternativesNode
    | ForEachNode
    | LimitNode
)
StatementNode = (
    SettingNode | FeatureListNode | DescriptionNode | OrderNode | RelationNode | DefinitionNode | ConstraintNode
)


@dataclass(frozen=True, slots=True)
class Program:
    """The statements of a file, with those of each included file in place of its `include`."""

    statements: tuple[StatementNode, ...] = ()
    files: tuple[Path, ...] = ()  # every .clp file that was read
    name: str = "<rules>"
