from tests.device_agent.bench_support import V1, V2, example, update_to
from tests.device_agent.cli.cli_support import agent, agent_json
from tests.support import assert_refused


def test_the_file_is_replaced_and_an_open_reader_keeps_the_old_model(tmp_path):
    target = tmp_path / "model.tflite"
    port = "--port", f"file:{target}"
    assert agent_json("status", *port)["active"] is None
    assert agent_json("flash", V1, *port)["kind"] == "full"
    target.chmod(0o640)
    with target.open("rb") as reader:
        agent_json("flash", V2, *port)
        assert reader.read() == example(V1).data
    assert target.read_bytes() == example(V2).data
    assert target.stat().st_mode & 0o777 == 0o640
    assert agent_json("flash", V2, *port)["kind"] == "none"
    assert agent_json("status", *port)["active"] == example(V2).sha256
    agent_json("rollback", *port)
    agent_json("read", *port, "-o", tmp_path / "read.blob")
    assert (tmp_path / "read.blob").read_bytes() == example(V1).data
    assert {path.name for path in tmp_path.iterdir()} == {"model.tflite", "read.blob", "cache"}


def test_a_plain_model_is_the_base_of_an_exported_update(tmp_path):
    target, update = tmp_path / "model.tflite", tmp_path / "v2.update"
    target.write_bytes(V1.read_bytes())
    update.write_bytes(update_to(example(V2), example(V1)))
    assert agent_json("flash", update, "--port", f"file://{target}")["kind"] == "delta"
    assert target.read_bytes() == example(V2).data


def test_what_is_not_a_model_file_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert_refused(agent("flash", V1, "--port", f"file:{tmp_path}/notes.txt"), "left alone")
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert_refused(agent("flash", V1, "--port", f"file:{tmp_path}"), "names no file")
    assert_refused(agent("flash", V1, "--port", f"file:{tmp_path}/no/model.tflite"), "cannot write")


def test_the_extension_must_suit_the_model(tmp_path):
    assert_refused(agent("flash", V1, "--port", f"file:{tmp_path}/model.circle"), "circle")
    assert not (tmp_path / "model.circle").exists()
