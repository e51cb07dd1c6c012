import json
import sys

import pytest

from blobtool.cli import main
from blobtool.release import PrivateKey


@pytest.fixture
def export(tmp_path, monkeypatch, capsys):
    """Runs the command in this process. Gives its JSON report, or its exit code and message."""
    monkeypatch.chdir(tmp_path)

    def export(file, options, *more):
        arguments = ["export", file, *options.split(), *more, "--json"]
        monkeypatch.setattr(sys, "argv", ["blobtool", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        out, error = capsys.readouterr()
        return (end.value.code, error) if end.value.code else json.loads(out)

    return export


@pytest.fixture
def key(tmp_path):
    key = PrivateKey.generate()
    (tmp_path / "k.pem").write_bytes(key.to_pem())
    return key
