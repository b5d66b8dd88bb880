"""Generated programs that mix all kinds of statement, from text to result, against brute force."""

import pytest

from tests.support.program_generator import generate_program
from tests.support.program_oracle import find_check_errors, find_solve_errors


@pytest.mark.parametrize("seed", range(40))
def test_check_and_cpsat_match_brute_force(seed):
    program = generate_program(seed)
    assert find_check_errors(program) + find_solve_errors(program, "cpsat") == [], program.text


@pytest.mark.parametrize("seed", range(40, 55))
def test_search_is_valid(seed):
    program = generate_program(seed)
    assert set(find_solve_errors(program, "search")) <= {"search is not optimal"}, program.text
