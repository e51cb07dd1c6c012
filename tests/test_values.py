import pytest

from blobtool.errors import BlobtoolError
from blobtool.values import parse_operators


@pytest.mark.parametrize(
    ("text", "indices"),
    [
        ("1-3,7", [1, 2, 3, 7]),
        (" 7, 1 – 3, 2,", [1, 2, 3, 7]),
        ("[0 9]", [0, 9]),
        ("last2", [8, 9]),
        ("Last 1", [9]),
        ("all", list(range(10))),
        ("none", []),
    ],
)
def test_lists_as_people_type_them(text, indices):
    assert parse_operators(text, 10) == indices


@pytest.mark.parametrize("text", ["", "10", "5-3", "-1", "1,-2", "last11", "first2", "0-999999999"])
def test_what_names_no_operators_is_refused(text):
    with pytest.raises(BlobtoolError, match="operator"):
        parse_operators(text, 10)
