"""The main flows in Chromium. Those that run on PostgreSQL do so behind a proxy's prefix."""

import re
import shlex

import pytest
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Mount

from tests.service.dashboard.browser import expect, listening
from tests.service.dashboard.scene import add_device_with_two_models
from tests.service.harness import MODEL, blob, sha, update_all
from tests.support import run

pytestmark = pytest.mark.long

PAGES = (
    "fleet", "devices/osaka-001", "models", "models/digits", "models/digits/versions/v2",
    "models/digits/compare", "rollouts", "rollouts/2", "rollouts/3", "rollouts/new", "audit",
)  # fmt: skip

DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  const event = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
  document.querySelector(".drop").dispatchEvent(event);
}"""

# Text whose contrast with what is behind it is below WCAG's 4.5, and controls without a name.
HARD_TO_USE = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const paint = (colour) => { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); };
  const light = () => [0.2126, 0.7152, 0.0722].reduce((sum, weight, at) => {
    const value = pen.getImageData(0, 0, 1, 1).data[at] / 255;
    return sum + weight * (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  }, 0.05);
  const behind = (node) => {
    if (node.parentElement) behind(node.parentElement);
    paint(getComputedStyle(node).backgroundColor);
  };
  const isFaint = (node) => {
    behind(node);
    const back = light();
    paint(getComputedStyle(node).color);
    return Math.max(back / light(), light() / back) < 4.5;
  };
  const hasText = (node) => [...node.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  const isUnnamed = (node) => node.matches("a, button, input, select, textarea") &&
    !(node.ariaLabel || node.labels?.length || (node.matches("a, button") && node.innerText));
  return [...document.querySelectorAll("body *")]
    .filter((node) => node.checkVisibility())
    .filter((node) => (hasText(node) && isFaint(node)) || isUnnamed(node))
    .map((node) => node.outerHTML);
}"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def tab_to(page, target, within):
    """Reach it as somebody without a mouse would."""
    target.wait_for()
    for _ in range(within + 1):
        if target.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"{within} presses of Tab do not reach {target}")


def press(page, target, within=30):
    tab_to(page, target, within)
    page.keyboard.press("Enter")


def test_a_dropped_model_is_uploaded_and_compared(service, visit):
    page = visit(service)
    page.get_by_role("navigation").get_by_text("Models").click()
    page.wait_for_url("models")
    page.evaluate(DROP, ["notes.txt", [1, 2, 3]])
    expect(page.get_by_label("Model name")).to_have_value("notes")
    button(page, "Upload").click()
    expect(page.locator("#mistake-file")).to_be_visible()
    expect(page.get_by_label("Model name")).to_have_value("")
    page.evaluate(DROP, ["digits.tflite", list(MODEL)])
    expect(page.get_by_label("Model name")).to_have_value("digits")
    page.get_by_label("Label").fill("v1")
    button(page, "Upload").click()
    expect(page.locator(".flash")).to_contain_text("dense1/weights")

    page.goto("models/digits")
    page.evaluate(DROP, ["next.blob", list(blob(2).data)])
    page.get_by_label("Label").fill("v1")
    button(page, "Upload").click()
    expect(page.get_by_label("Label")).to_have_accessible_description(re.compile("the label v1"))
    expect(page.get_by_label("Label")).to_be_focused()
    page.get_by_label("Label").fill("v2")
    button(page, "Upload").click()
    page.get_by_text("Compare with its parent").click()
    expect(page.locator("h1")).to_have_text("v1 → v2")
    assert service.get("/v1/models/digits/versions/v2")["sha256"] == sha(2)


def test_a_rollout_from_its_dry_run_to_its_roll_back(service, visit):
    service.push(1, 2)
    devices, page = service.fleet(4), visit(service)
    page.get_by_text("New rollout").click()
    button(page, "Dry run").click()
    expect(page.get_by_label("Version")).to_be_focused()
    page.get_by_label("Version").select_option(label="digits #2")
    button(page, "Dry run").click()
    expect(page.locator("#dry-run")).to_contain_text("making the patch")
    page.go_back()
    expect(page.get_by_label("Version").locator("option:checked")).to_have_text("digits #2")
    page.go_forward()
    service.run_jobs()
    expect(page.locator("#dry-run")).to_contain_text("for whole blobs")
    for name, value in {"percent1": "25", "soak1": "", "percent2": "50"}.items():
        page.locator(f"[name={name}]").fill(value)
    page.get_by_label("Phase 2 needs approval").check()
    expect(button(page, "Start the rollout")).to_be_disabled()
    button(page, "Dry run").click()
    expect(page.locator("#dry-run")).to_contain_text("1 → 2 → 4 devices")
    page.locator("#dry-run").get_by_text("digits #1").click()
    page.wait_for_url("models/digits/versions/1")
    page.go_back()
    expect(page.locator("#dry-run")).to_be_focused()
    press(page, button(page, "Start the rollout"), within=1)
    state = page.locator("h1 .badge")
    expect(state).to_have_text("running")

    assert len(update_all(devices)) == 1
    service.tick()
    expect(page.locator("#phases")).to_contain_text("1 of 4 devices updated")
    button(page, "Approve…").click()
    button(page, "Approve").click()
    button(page, "Pause").click()
    expect(state).to_have_text("paused")
    assert update_all(devices) == []
    button(page, "Resume").click()
    expect(state).to_have_text("running")

    button(page, "Roll back…").focus()
    devices[1].report(devices[1].poll(), "reverted", code=91)
    service.tick()
    expect(page.locator("#why")).to_contain_text("failed its self-test")
    expect(state).to_have_text("halted")
    expect(button(page, "Roll back…")).to_be_focused()
    page.keyboard.press("Enter")
    button(page, "Roll back").click()
    expect(state).to_have_text("rolled back")
    update_all(devices)
    service.tick()
    expect(page.locator("#phases")).to_contain_text("1 device went back")
    assert {device.active for device in devices} == {sha(1)}

    service.now += 86400
    expect(page.locator("h1")).to_have_text("Sign in")


def test_search_paging_and_dialogs_by_keyboard(start, visit):
    service = start()
    names = "".join(f"d{number:03}\n" for number in range(120))
    service.post("/v1/devices.csv", content=f"name\n{names}".encode())
    page = visit(service)
    keys = page.keyboard
    rows = page.locator("#device-list tbody th")
    page.wait_for_load_state()
    keys.press("Tab")
    expect(page.get_by_text("Skip to the content")).to_be_in_viewport()
    press(page, page.get_by_text("Skip to the list's pages"), within=1)
    pages = page.locator("#pages")
    for link, shown in ("Next", "51–100"), ("Next", "101–120"), ("Previous", "51–100"):
        press(page, pages.get_by_text(f"{link} page"), within=1)
        expect(pages).to_contain_text(f"{shown} of 120 devices")
    expect(rows.first).to_have_text("d050")
    keys.press("/")
    keys.type("D11")
    expect(rows).to_have_text([f"d11{n}" for n in range(10)])
    page.reload()
    expect(rows).to_have_count(10)
    press(page, page.get_by_text("d113"))
    page.wait_for_url("devices/d113")

    press(page, button(page, "Revoke…"))
    expect(button(page, "Cancel")).to_be_focused()
    for name in "Revoke", "Cancel":
        keys.press("Tab")
        expect(button(page, name)).to_be_focused()
    keys.press("Escape")
    expect(button(page, "Revoke…")).to_be_focused()
    keys.press("Shift+Tab")
    keys.press("Enter")
    tags = page.get_by_label("Tags, with commas")
    expect(tags).to_be_focused()
    keys.type("a=b\n")
    expect(page.get_by_role("dialog")).to_contain_text("not allowed")
    expect(tags).to_have_value("a=b")
    tags.fill("lab")
    keys.press("Enter")
    expect(page.locator("#done")).to_have_text("Tags saved.")
    device = service.get("/v1/devices/d113")
    assert (device["tags"], device["revoked"]) == (["lab"], False)


def test_every_page_fits_a_phone_and_is_legible_in_both_themes(scene, visit):
    page = visit(scene.service, viewport={"width": 320, "height": 640})
    for path in PAGES:
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 320, path
        for scheme in "light", "dark":
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(HARD_TO_USE) == [], (path, scheme)
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
    button(page, "Switch between light and dark").click()
    page.goto("fleet")
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


def test_it_works_without_scripts_and_under_a_proxy_s_prefix(start, visit):
    service = start()
    service.push(1, 2)
    service.device()
    path = service.roll_out()

    page = visit(service, is_proxied=True, java_script_enabled=False)
    assert [cookie["path"] for cookie in page.context.cookies()] == ["/blob"]
    page.locator(".brief a").click()
    button(page, "Abort…").click()
    button(page, "Abort").click()
    expect(page.locator("h1 .badge")).to_have_text("aborted")
    assert service.get(path)["state"] == "aborted"
    button(page, "Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    assert page.context.cookies() == []


def test_the_browser_enforces_the_policy_and_the_origin(start, visit):
    service = start()
    service.device()
    signed_in = visit(service)
    url, key = signed_in.url, signed_in.locator("[name=form_key]").input_value()
    page = signed_in.context.new_page()
    page.goto(url)
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>markup</b>'")

    # Another port of the same host gets the cookie sent, and here it even has the form's key.
    form = f"""<form method=post action="{url.replace("fleet", "devices/d0")}">
        <input name=form_key value={key}><button name=action value=revoke>Go</button></form>"""
    with listening(Starlette(routes=[Mount("", HTMLResponse(form))])) as neighbour:
        page.goto(neighbour)
        button(page, "Go").click()
        expect(page.get_by_role("alert")).to_contain_text("sent from another site")
    assert not service.get("/v1/devices/d0")["revoked"]


def test_no_edit_is_lost_and_no_cancelled_one_is_stored(service, visit):
    service.push(1, notes="First\n", metric="ms=4")
    page, path = visit(service), "models/digits/versions/1"
    notes, label = page.get_by_label("Notes"), page.get_by_label("Label")

    def stored():
        version = service.get(f"/v1/{path}")
        return version["label"], version["notes"], version["metrics"]

    page.goto(path)
    service.patch(f"/v1/{path}", {"notes": "Theirs", "metrics": {"ms": 4, "accuracy": 0.9}})
    button(page, "Edit…").click()
    notes.fill("")
    button(page, "Cancel").click()
    button(page, "Edit…").click()
    label.fill("v1")
    button(page, "Save").click()
    expect(page.locator("#done")).to_be_focused()
    assert stored() == ("v1", "Theirs", {"ms": 4, "accuracy": 0.9})

    service.patch(f"/v1/{path}", {"notes": "Theirs again", "label": "v1.0"})
    button(page, "Edit…").click()
    notes.fill("Mine")
    button(page, "Save").click()
    expect(notes).to_be_focused()
    expect(page.locator("#mistake-notes")).to_contain_text("Theirs again")
    service.now += 86400
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    page.get_by_label("Token").fill(service.token)
    page.keyboard.press("Enter")
    expect(notes).to_have_value("Mine")
    assert stored()[1] == "Theirs again"
    button(page, "Save").click()
    expect(page.locator("#done")).to_have_text("Saved.")
    assert stored()[:2] == ("v1.0", "Mine")

    button(page, "Edit…").click()
    notes.fill("Cancelled")
    label.fill("not a label")
    button(page, "Save").click()
    expect(label).to_have_accessible_description(re.compile("letters, digits"))
    with page.expect_navigation():
        button(page, "Cancel").click()
    button(page, "Edit…").click()
    expect(notes).to_have_value("Mine")


def test_a_window_takes_the_browser_s_zone_and_a_search_outlasts_an_outage(start, visit):
    service = start()
    service.push(1, 2)
    service.fleet(2)
    page = visit(service, timezone_id="Asia/Tokyo")
    page.goto(f"rollouts/new?version=digits/{sha(2)}")
    page.get_by_text("Windows, limits").click()
    page.get_by_label("Windows, one a line").fill("22:00-06:00")
    button(page, "Dry run").click()
    expect(page.locator("#dry-run")).to_contain_text("Mon 2027-01-25 22:00 Asia/Tokyo, in 1 hour")

    page.goto("fleet")
    page.context.set_offline(True)
    page.get_by_role("searchbox").fill("d1")
    expect(page.locator("#offline")).to_be_visible()
    page.context.set_offline(False)
    expect(page.locator("#device-list tbody th")).to_have_text(["d1"])
    expect(page.locator("#offline")).to_be_hidden()


def test_the_commands_of_an_empty_page_run_as_written(start, visit, tmp_path):
    service = start()
    page = visit(service, is_proxied=True)
    page.wait_for_load_state()
    (tmp_path / "my.token").write_text(service.token)
    (tmp_path / "model.tflite").write_bytes(MODEL)
    push, create, gateway = map(shlex.split, page.locator("pre").all_inner_texts())
    for command in push, create:
        run(*command, cwd=tmp_path, check=True)
    assert service.get("/v1/models/my-model")["versions"] == 1
    options = dict(zip(gateway[2::2], gateway[3::2], strict=True))
    assert options["--server"] == push[-3] and (tmp_path / options["--token-file"]).exists()
    assert set(options) <= set(run(*gateway[:2], "--help").stdout.split())


def test_a_pin_goes_to_the_partition_that_runs_its_model(service, visit):
    service.push(1, 2)
    add_device_with_two_models(service)
    page = visit(service)
    page.goto("devices/d0")
    button(page, "Pin a version…").click()
    button(page, "Pin a version").click()
    version = page.locator("select[name=version]")
    expect(version).to_have_accessible_description("Choose a version.")
    expect(version).to_be_focused()
    version.select_option(label="digits #2")
    button(page, "Pin a version").click()
    expect(page.locator("#done")).to_have_text("Pinned.")
    partitions = service.get("/v1/devices/d0")["partitions"]
    assert {p["name"]: p["pinned"] for p in partitions} == {"kws": None, "digits": sha(2)}


def test_renaming_a_model_keeps_the_upload_that_is_being_prepared(service, visit):
    service.push(1)
    service.post("/v1/models/taken/versions", content=blob(3).data)
    page = visit(service)
    page.goto("models/digits")
    page.evaluate(DROP, ["next.blob", list(blob(2).data)])
    page.get_by_label("Notes").fill("Typed before the new name")
    name = page.get_by_label("New name")
    button(page, "Rename…").click()
    name.fill("taken")
    button(page, "Rename").click()
    expect(name).to_have_accessible_description(re.compile("already a model taken"))
    button(page, "Cancel").click()
    button(page, "Rename…").click()
    expect(name).to_have_value("digits")
    expect(page.get_by_role("dialog")).not_to_contain_text("already")
    name.fill("numbers")
    button(page, "Rename").click()
    expect(page.locator("#done")).to_be_focused()
    expect(page.locator("h1")).to_have_text("numbers")
    expect(page.locator("[name=parent]")).to_contain_text("numbers #1")
    assert page.url.endswith("/ui/models/numbers") and page.title().startswith("numbers")
    button(page, "Upload").click()
    page.wait_for_url("models/numbers/versions/2*")
    assert service.get("/v1/models/numbers/versions/2")["notes"] == "Typed before the new name"


def test_the_halt_rules_list_only_guarded_metrics(start, visit):
    service = start()
    service.push(1, 2)
    service.device().api.post("/v1/d/readings", {"sha256": sha(1), "metrics": {"ms": 4, "mv": 9}})
    service.roll_out(halt={"metrics": [{"name": "ms", "better": "lower"}]})
    page = visit(service)
    page.goto("rollouts/1")
    rules = page.locator("#halt-rules tbody th")
    expect(rules).to_have_text(["Failed", "Reverted", "Silent for 1 hour", "ms"])
    expect(page.locator("#unguarded tbody th")).to_have_text(["mv"])


def test_a_roll_back_says_who_is_pinned_and_a_pin_says_what_follows(service, visit):
    service.push(1, 2)
    devices, page = service.fleet(4), visit(service)
    service.pin(devices[0], 2)
    path = service.roll_out()
    page.goto("rollouts/1")
    button(page, "Withdraw…").click()
    expect(page.get_by_role("dialog")).to_contain_text("no device to take back")
    assert "Roll back 0" not in page.content()

    update_all(devices[:3])
    service.pin(devices[1], 2)
    service.tick()
    page.reload()
    button(page, "Roll back…").click()
    expect(page.get_by_role("dialog", name="Roll back 1 device?")).to_contain_text(
        "2 devices pinned to this version will stay on it"
    )
    expect(page.get_by_label("Back to")).to_be_focused()
    tab_to(page, page.get_by_role("link", name="List the pins"), within=3)
    button(page, "Roll back").click()
    expect(page.locator("#phases h2")).to_contain_text(
        "0 devices went back, 3 still on it (2 pinned)"
    )

    page.goto("devices/d3")
    button(page, "Pin a version…").click()
    page.locator("select[name=version]").select_option(f"digits/{sha(2)}")
    button(page, "Pin a version").click()
    box = page.get_by_label("Pin it although it was rolled back")
    expect(box).to_have_accessible_description(re.compile("rolled back in rollout 1"))
    assert service.get("/v1/devices/d3")["partitions"][0]["pinned"] is None
    box.check()
    button(page, "Pin a version").click()
    expect(page.locator("#done")).to_have_text("Pinned.")
    expect(page.locator("main dl").first).to_contain_text("rolled back in rollout 1")

    page.goto("devices/d0")
    back = "it goes back to digits #1, because rollout 1 was rolled back."
    expect(page.locator("main dl").first).to_contain_text(back)
    button(page, "Unpin").click()
    expect(page.locator("#done")).to_have_text(f"Unpinned. Now {back}")
    service.tick(120)
    progress = service.get(path)["progress"]
    assert (progress["on_version"], progress["pinned_to_version"]) == (2, 1)
    assert devices[0].update()["sha256"] == sha(1)


def test_a_misspelt_guard_comes_first_in_the_dry_run_and_the_rollout(start, visit):
    service = start()
    service.push(1, 2)
    readings = {"sha256": sha(1), "metrics": {"confidence": 0.9}}
    service.device().api.post("/v1/d/readings", readings)
    page = visit(service)
    page.goto(f"rollouts/new?dry_run=1&version=digits/{sha(2)}&guards=confidence:higher")
    expect(button(page, "Start the rollout")).to_be_visible()
    warning = page.locator(".unreported-guard")
    expect(warning).to_have_count(0)
    page.get_by_label("Metrics to guard").fill("confidense:higher")
    button(page, "Dry run").click()
    expect(warning).to_contain_text("Is confidense spelt right?")
    expect(warning).to_be_in_viewport()
    expect(page.get_by_text("They report: confidence")).to_have_count(1)
    button(page, "Start the rollout anyway").click()
    expect(warning).to_contain_text("No device reports confidense")
    expect(warning).to_be_in_viewport()
