"""What the pages say, and what their forms do."""

import pytest

from blobtool.api.rollouts import RolloutPlan
from blobtool.blob import PackOptions, pack
from blobtool.delta import diff
from service.dashboard.forms import typed_pairs
from service.dashboard.plan_form import DEFAULTS, plan_from
from tests.formats.models import onnx_layer
from tests.service.dashboard.visitor import Page, Visitor, listed
from tests.service.harness import MODEL, blob, sha


@pytest.fixture(scope="module")
def admin(scene):
    return Visitor(scene.service)


def test_the_fleet_s_figures_are_the_api_s(scene, admin):
    fleet = scene.service.get("/v1/fleet")
    saved = f"{100 - 100 * fleet['bytes_sent'] / fleet['bytes_full']:.1f}".removesuffix(".0")
    page = admin.get("fleet").says(
        "Devices 13", "Failing 1", "Silent 1", "Blocked 1", f"Bytes saved {saved}%"
    )
    page.says(*(f"digits {v['label']} {v['devices']} " for v in fleet["versions"]))
    assert listed(admin.get("fleet", health="failing")) == ["osaka-001"]
    assert listed(admin.get("fleet", health="blocked")) == ["lyon-003"]
    assert listed(admin.get("fleet", health="silent")) == ["lyon-002"]
    assert listed(admin.get("fleet", search=" PILOT")) == ["berlin-004", "osaka-001", "porto-002"]
    admin.get("fleet", search="%").says("No device matches")


def test_a_device_tells_its_abilities_history_and_last_error(admin):
    admin.get("devices/osaka-001").says(
        "Last error The model failed its self-test on the device (code 91).",
        "2 slots of 1.0 MiB at 0x90000000",
        "FULLY_CONNECTED SOFTMAX",
        "Rollout 2 reverted",
        "Rollout 1 confirmed digits v1 → digits v1.1",
    )
    admin.get("devices/lyon-003").says("not offered", "the slot holds 16,384")


def test_an_error_that_only_the_device_knows_is_put_in_words(start):
    service = start()
    service.device().send_status(last_failure={"code": 83})
    Visitor(service).get("devices/d0").says("could not write its flash")


def test_a_halted_rollout_says_why(admin):
    admin.get("rollouts/2").says(
        "Why it halted It stopped with this message: 1 of 2 devices reverted, and the limit is 5%.",
        "As it stands now 1 device reverted The model failed its self-test",
        "Phase 1 · 50% halted",
        "Phase 2 · 100% not started",
    )


def test_the_family_shows_metrics_against_the_parent(admin):
    admin.get("models/digits").says("0.97 0.605", "0.95 ▼ 0.015 0.91 ▲ 0.13", "trained on berlin")


def test_a_comparison_costs_what_the_patch_does(scene, admin):
    size = len(diff(scene.blobs["v1"], scene.blobs["v2"]))
    admin.get("models/digits/compare", old="v1", new="v2", link="8 bit/s").says(
        "Layers changed 1 of 3",
        "dense1/weights same",
        "dense3/weights changed",
        f"Patch {size:,}",
        f"Time to send {size / 60:.1f} min",
    )
    admin.get("models/digits/compare", link="fast").says("not a link speed")
    admin.get("models/digits-int8/compare").says("This model has one version")


def test_a_download_is_the_blob(scene, admin):
    answer = admin.get("models/digits/versions/v2/blob").response
    assert answer.content == scene.blobs["v2"].data
    assert answer.headers["content-disposition"] == 'attachment; filename="digits-v2.blob"'


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("nowhere", 404),
        ("devices/nobody", 404),
        ("devices/a%00b", 404),
        ("devices/%ff", 404),
        ("models/none/compare", 404),
        ("models/digits/versions/99", 404),
        ("rollouts/99", 404),
        ("rollouts/first", 404),
        ("rollouts/" + "9" * 30, 404),
        ("rollouts/" + "9" * 5000, 404),
        ("rollouts?after=x", 422),
        ("fleet?health=odd", 422),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_address_gets_a_page_that_says_so(admin, path, status):
    admin.get(path).says("That did not work", status=status)


def test_uploads(start):
    service = start(max_upload_bytes=20_000)
    visitor = Visitor(service)
    about = {"label": "v1", "metrics": "accuracy = 0.9, ms=4", "notes": "First"}
    visitor.post("models", file=MODEL, model="digits", **about).says("Uploaded", "Flash map")
    version = service.get("/v1/models/digits/versions/v1")
    assert (version["sha256"], version["metrics"]) == (sha(1), {"accuracy": 0.9, "ms": 4})
    visitor.post("models/digits", file=MODEL).says("there already")
    for file, fields, words, status in [
        (b"", {}, "empty", 422),
        (b"not a model", {}, "model", 422),
        (bytes(20_001), {}, "over the limit", 413),
        (bytes(400_000), {}, "over the limit", 413),
        (blob(2).data, {"label": "v1"}, "has the label", 409),
        (blob(2).data, {"label": "a b"}, "not allowed", 422),
        (blob(2).data, {"metrics": "accuracy=0,9"}, "'0,9' is not a number", 422),
    ]:
        visitor.post("models/digits", file=file, **fields).says(words, status=status)
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    Page(visitor.http.post("/ui/models", content=b"?", headers=headers)).says("damaged", status=422)
    assert service.get("/v1/models/digits")["versions"] == 1


def test_raw_and_weights_only_blobs_have_their_pages(start):
    visitor = Visitor(start())
    for number, options in enumerate([PackOptions(raw=True), PackOptions(weights_only=True)], 1):
        visitor.post("models", file=pack(MODEL, options).data, model="m").says(f"Version {number}")
    for old, new in (1, 2), (2, 1):
        visitor.get("models/m/compare", old=old, new=new).says("Everything else")


def test_an_onnx_blob_has_its_page(start):
    Visitor(start()).post("models", file=onnx_layer().SerializeToString(), model="o").says(
        "Format onnx", "Tensors"
    )


def test_forms_on_a_version_and_a_device(service):
    service.push(1, 2)
    service.device()
    visitor, version = Visitor(service), "models/digits/versions/2"
    typed = {"label": "v2", "notes": "a\r\nb", "metrics": "a, b=1\r\nc=2"}
    visitor.post(version, **visitor.get(version).form("save") | typed)
    saved = service.get(f"/v1/{version}")
    assert (saved["label"], saved["notes"], saved["metrics"]) == ("v2", "a\nb", {"a, b": 1, "c": 2})
    visitor.post(version, label="other").says("no action", status=422)
    visitor.post(version, action="retire").says("Retired")
    pin = {"action": "pin", "version": f"digits/{sha(2)}"}
    visitor.post("devices/d0", **pin).says("is retired", status=409)
    visitor.post(version, action="restore").says("Restored")
    visitor.post("devices/d0", **pin).says("Pinned to digits v2")
    visitor.post("devices/d0", action="tag", tags="eu, lab,")
    visitor.post("devices/d0", action="tag", tags="a=b").says("not allowed", status=422)
    visitor.post("devices/d0", action="unpin", partition="model")
    visitor.post("devices/d0", action="revoke").says("Reinstate")
    device = service.get("/v1/devices/d0")
    assert device["tags"] == ["eu", "lab"] and device["revoked"]
    assert device["partitions"][0]["pinned"] is None
    assert "Reinstate…" not in visitor.post("devices/d0", action="reinstate").text


def test_only_the_plan_of_the_dry_run_starts_and_only_once(start):
    service = start()
    service.push(1, 2)
    service.fleet(2)
    visitor, form = Visitor(service), {"version": f"digits/{sha(2)}"}
    dry_run = visitor.dry_run(**form).says("2 devices would update", "model, on 2 devices")
    other = visitor.dry_run(**form, percent1="6")
    path = str(other.response.url).partition("/ui/")[2]
    visitor.post(path, action="start", seal=dry_run.field("seal")).says("dry run", status=409)
    assert service.get("/v1/rollouts")["items"] == []
    visitor.start(dry_run).says("Rollout started")
    visitor.start(dry_run).says("It takes devices from rollout 1", status=409)
    assert len(service.get("/v1/rollouts")["items"]) == 1
    elsewhere = visitor.http.get(dry_run.response.url, headers={"Sec-Fetch-Site": "cross-site"})
    Page(elsewhere).says("Start with a dry run")


def test_a_page_from_before_a_halt_cannot_forgive_it(start):
    service = start()
    service.push(1, 2)
    device, path, visitor = service.device(), service.roll_out(), Visitor(service)
    seen = visitor.get("rollouts/1").field("seen")
    device.update("reverted")
    service.tick()
    visitor.post("rollouts/1", action="resume", seen=seen).says("moved on", status=409)
    assert service.get(path)["state"] == "halted"
    visitor.post("rollouts/1", action="abort", seen=seen).says("Aborted", "Before it ended")


def test_the_form_reaches_every_part_of_a_plan():
    chosen = {"version": "digits/latest"}
    assert plan_from(DEFAULTS | chosen) == plan_from(chosen) == RolloutPlan(model="digits")
    typed = {"name": "N", "partition": "p", "tags": "a, b", "any_tags": "c", "exclude_tags": "d"}
    typed |= {"attributes": "k=v", "percent2": "50 %", "soak2": "1h 30m", "approval2": "on"}
    typed |= {"failed_percent": "1", "reverted_percent": "2", "silent_percent": "3"}
    typed |= {"silence": "2h", "guards": "ms:lower:20%", "roll_back": "on", "min_devices": "4"}
    typed |= {
        "windows": "sat,sun 22:00-06:00\r\n\r\n",
        "timezone": "UTC",
        "max_concurrent": "5",
        "retries": "6",
    }
    halt = {"failed_percent": 1, "reverted_percent": 2, "silent_percent": 3, "min_devices": 4}
    guard = {"name": "ms", "better": "lower", "tolerance_percent": 20}
    found = plan_from(chosen | typed | {"advance_percent": "70"})
    assert found.model_fields_set == set(RolloutPlan.model_fields) - {"action", "key"}
    assert found == RolloutPlan(
        model="digits",
        name="N",
        partition="p",
        target={"tags": ["a", "b"], "any_tags": ["c"], "exclude_tags": ["d"]}
        | {"attributes": {"k": "v"}},
        phases=[{"percent": 50, "soak_seconds": 5400, "approval": True}],
        windows=[{"start": "22:00", "end": "06:00", "days": ["sat", "sun"]}],
        halt=halt | {"silence_seconds": 7200, "roll_back": True, "metrics": [guard]},
        advance_percent=70,
        max_concurrent=5,
        retries=6,
    )


@pytest.mark.parametrize("text", ["a=1, b=2", "a=1\r\nb=2\r\n", "\n a = 1,\n\nb=2,", "a=1,b=2,"])
def test_pairs_as_people_type_them(text):
    assert typed_pairs(text) == {"a": "1", "b": "2"}
