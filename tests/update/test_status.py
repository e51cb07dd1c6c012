import re

from blobtool.update import StatusCode, describe_status
from tests.support import ROOT


def test_the_codes_are_exactly_those_of_the_c_headers():
    headers = (ROOT / "firmware/include" / name for name in ("blob_status.h", "blob_release.h"))
    text = "".join(path.read_text() for path in headers)
    pattern = r"BLOB_(?:RELEASE_)?(?:E_(\w+)|(OK|BUSY|NEED_INPUT)) = (\d+)"
    in_c = {error or other: int(code) for error, other, code in re.findall(pattern, text)}
    assert in_c == {status.name: status.value for status in StatusCode}


def test_words_are_one_line_that_keeps_the_number():
    for code in range(256):
        assert f"(code {code})" in describe_status(code)
        assert "\n" not in describe_status(code)
    assert "unknown" in describe_status(255)
