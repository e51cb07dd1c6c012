import pytest

from blobtool.text import decode_text, parse_size


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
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
