"""Text formatting helpers for messages."""

import difflib
from collections.abc import Iterable, Sequence


def replace_control_characters(text: str) -> str:
    """Return `text` with control characters replaced one for one, so that a cell cannot emit escape sequences."""
    if text.isprintable():
        return text
    return "".join(map(_replace_control_character, text))


def _replace_control_character(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character.isspace() else "\ufffd"


def suggest_close_match(word: str, candidates: Iterable[str]) -> str | None:
    """Return a help line naming the candidate closest to `word`, if any is close."""
    candidate_by_key = {candidate.casefold(): candidate for candidate in candidates}
    closest = difflib.get_close_matches(word.casefold(), candidate_by_key, n=1)
    return f"did you mean `{candidate_by_key[closest[0]]}`?" if closest else None


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return `count` with `noun` or its `plural`: `1 row`, `1,200 rows`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_name_list(names: Sequence[str], max_count: int = 8) -> str:
    """Return `names` in backticks as an English list. Names beyond `max_count` are replaced by their count."""
    items = [f"`{name}`" for name in names[:max_count]]
    if len(names) > max_count:
        items.append(f"{len(names) - max_count:,} more")
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)
