"""Detection of misspelled names."""

import itertools
import re

_SERIES_INDEX = re.compile(r"\d+|(?<![^\W_])[^\W_](?![^\W_])|(?<=[a-z])[A-Z]$|[\W_]")
_MIN_STEM_LENGTH = 3


def is_within_edit_distance(first: str, second: str, max_distance: int) -> bool:
    """Return whether at most `max_distance` insertions, deletions, substitutions or transpositions make them equal."""
    if first == second:
        return True
    if max_distance == 0 or abs(len(first) - len(second)) > max_distance:
        return False
    prefix_length = sum(
        1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    )
    first, second = first[prefix_length:], second[prefix_length:]
    remainders = [(first[1:], second), (first, second[1:]), (first[1:], second[1:])]
    if first[:2] == second[:2][::-1]:
        remainders.append((first[2:], second[2:]))
    return any(is_within_edit_distance(*remainder, max_distance - 1) for remainder in remainders)


def is_misspelled_name(name: str, known_name: str) -> bool:
    """Return whether `name` differs from `known_name` only in letter case or by one edit.

    Members of a series, such as `van1` and `van2` or `class A` and `class B`, are distinct names.
    """
    if name.casefold() == known_name.casefold():
        return True
    stem, known_stem = (_SERIES_INDEX.sub("", text).casefold() for text in (name, known_name))
    if stem == known_stem or min(len(stem), len(known_stem)) < _MIN_STEM_LENGTH:
        return False
    return is_within_edit_distance(name.casefold(), known_name.casefold(), 1)
