import pytest
import typer

from blobtool import values
from blobtool.cli.tables import table


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("90s", 90), ("10 min", 600), ("1h30m", 5400), ("1.5H", 5400), ("2 weeks", 1209600)],
)
def test_durations(text, seconds):
    assert values.seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "30", "-5m", "1,5h", "10ms", "1 month", "1h30", "inf"])
def test_a_duration_is_never_guessed(text):
    with pytest.raises(typer.BadParameter):
        values.seconds(text)


@pytest.mark.parametrize(
    ("text", "window"),
    [
        ("22:00-6:00", ("22:00", "06:00", [], "UTC")),
        (
            "Fri - Mon 1:30 – 24:00 Asia/Tokyo",
            ("01:30", "00:00", ["fri", "sat", "sun", "mon"], "Asia/Tokyo"),
        ),
        ("saturday, sun 09:00-17:00", ("09:00", "17:00", ["sat", "sun"], "UTC")),
    ],
)
def test_windows(text, window):
    assert tuple(values.window(text).values()) == window


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (values.window, "nights"),
        (values.window, "t 22:00-23:00"),
        (values.guard, "confidence"),
        (values.percent, "nan"),
        (values.metrics, ["accuracy=0,93"]),
        (values.pairs, ["region"]),
        (values.pairs, ["a=1", "a=2"]),
    ],
)
def test_wrong_values_are_usage_errors(read, text):
    with pytest.raises(typer.BadParameter):
        read(text)


def test_tables_line_up_and_keep_text_from_steering_the_terminal():
    lines = table("name, bytes", [["门", 1200], ["a\x1b[2J", None]])
    assert list(lines) == ["name      bytes", "门        1,200", "a\\x1b[2J      -"]
