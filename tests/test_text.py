import pytest

from blobtool.text import columns, decode_text, parse_size


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_text_is_the_same_however_it_was_saved(encoding, end):
    assert decode_text(f"café{end}two{end}".encode(encoding)) == "café\ntwo\n"


@pytest.mark.parametrize(
    "text", ["4096", "0x1000", "0X1000UL", "4k", "4 KiB", "4KB", "4,096", "4_096", "4096 bytes"]
)
def test_sizes_as_people_write_them(text):
    assert parse_size(text) == 4096


def test_fractions_need_a_unit_and_a_whole_result():
    assert parse_size("1.5M") == 3 << 19


@pytest.mark.parametrize("text", ["", "4.096", "4,5k", "-1", "0.1k", "k", "1e3", "9" * 99])
def test_what_is_ambiguous_or_no_size_is_refused(text):
    with pytest.raises(ValueError, match="not a number of bytes"):
        parse_size(text)


def test_columns_line_up_whatever_the_cells_hold():
    rows = [("name", "size", "share"), ("猫", 1200, "5%"), ("a\nb", 7, "100%")]
    assert list(columns(rows, right=[2])) == [
        "name   size  share",
        "猫    1,200     5%",
        "a\\nb      7   100%",
    ]
