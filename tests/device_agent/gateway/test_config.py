import os

import pytest

from blobtool.errors import BlobtoolError
from device_agent.gateway import DeviceConfig, GatewayConfig
from device_agent.gateway.config_file import build_config, read_settings
from tests.support import ROOT

GOLDEN = ROOT / "tests" / "golden" / "gateway" / "gateway.toml"
TEXT = GOLDEN.read_text()
HEAD = 'server = "https://fleet.example.com"\n'
DEVICE = '[[device]]\nport = "COM3"\n'


@pytest.fixture
def load(tmp_path):
    def from_text(text, encoding="utf-8"):
        (tmp_path / "g.toml").write_bytes(text.encode(encoding))
        return build_config(read_settings(tmp_path / "g.toml"), "g.toml")

    return from_text


@pytest.mark.parametrize("path", [GOLDEN, ROOT / "deploy" / "gateway.toml"])
def test_the_first_releases_file_and_the_example_open(path):
    config = build_config(read_settings(path), path.name)
    door = config.devices[1]
    assert (config.server, config.tags) == ("https://fleet.example.com", ["hall-2"])
    assert (door.name, door.timeout, door.attributes) == ("door-7", 10, {"region": "eu"})


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT.replace("\n", "\r\n"), "utf-8-sig"),
        (TEXT, "utf-16"),
        (TEXT.replace("[[device]]", "[[Devices]]").replace("baud", "Baud-Rate"), "utf-8"),
        (TEXT.replace('["canary"]', '"canary"').replace("115200", '"115200"'), "utf-8"),
    ],
    ids=["windows", "utf-16", "spelling", "quoting"],
)
def test_files_as_people_save_them(load, text, encoding):
    assert load(text, encoding) == load(TEXT)


def test_paths_defaults_and_short_forms(load, tmp_path):
    config = load(
        HEAD + "state = 'new\\temp'" + '\nbaud = 9600\ncache_size = "1M"\ndevices = ["COM3"]'
    )
    assert (config.state, config.cache_size) == (tmp_path / "new\\temp", 1 << 20)
    assert config.devices == [DeviceConfig(port="COM3", baud=9600)]
    assert load(f'{HEAD}{DEVICE}name = "Tu\u0308r"').devices[0].name == "T\xfcr"
    for written in r'"\\\\.\\COM12"', r"'\\.\COM12'":
        assert load(f"{HEAD}[device]\nport = {written}").devices[0].port == r"\\.\COM12"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("version = 2\nfuture = 1", "version 2"),
        ("server = https://a", "line 1"),
        ("server = “https://a”", "line 1"),
        (HEAD + 'state = "new\\temp"', "single quotes"),
        ('sever = "a"', "Did you mean `server`"),
        ('token = "bt_1"', "token_file"),
        (DEVICE + HEAD, "above the first [[device]]"),
        (HEAD + 'port = "COM3"', "under a [[device]]"),
        (HEAD + DEVICE * 2, "two devices have the port COM3"),
        (HEAD + DEVICE + '[[device]]\nname = "b"', "device 2 port is missing"),
        (HEAD + DEVICE + "baud = 115.2", "device 1 baud `115.2`"),
        (HEAD + DEVICE + "timeout = true", "timeout"),
        (HEAD + DEVICE + "attributes = { rev = 1.10 }", "in quotes"),
        (HEAD + '[[device]]\nport = "/dev/ttyACM*"\nname = "a"', "many devices"),
    ],
)
def test_mistakes_are_named(load, text, words):
    with pytest.raises(BlobtoolError) as caught:
        load(text)
    assert words in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.skipif(os.name == "nt", reason="ports are files")
def test_a_pattern_follows_what_is_plugged_in_and_takes_no_port_twice(tmp_path):
    (tmp_path / "tty0").touch()
    (tmp_path / "by-id").symlink_to("tty0")
    named = DeviceConfig(port=str(tmp_path / "by-id"), name="door")
    config = GatewayConfig(server="", devices=[DeviceConfig(port=f"{tmp_path}/tty*"), named])
    assert config.attached() == [named]
    (tmp_path / "tty1").touch()
    assert [device.port for device in config.attached()] == [named.port, f"{tmp_path}/tty1"]
