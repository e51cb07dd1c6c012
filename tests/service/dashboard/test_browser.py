"""The main flows in Chromium."""

import pytest
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Mount

from tests.service.dashboard.browser import expect, listening
from tests.service.harness import MODEL, blob, sha, update_all

PAGES = (
    "fleet", "devices/osaka-001", "models", "models/digits", "models/digits/versions/v2",
    "models/digits/compare", "rollouts", "rollouts/2", "rollouts/new", "audit",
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


def tab_to(page, target):
    """Reach it as somebody without a mouse would."""
    target.wait_for()
    for _ in range(80):
        if target.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {target}")


def press(page, target):
    tab_to(page, target)
    page.keyboard.press("Enter")


def test_a_dropped_model_is_uploaded_and_compared(start, visit):
    service = start()
    page = visit(service)
    page.get_by_role("navigation").get_by_text("Models").click()
    page.wait_for_url("models")
    page.evaluate(DROP, ["digits.tflite", list(MODEL)])
    expect(page.get_by_label("Model name")).to_have_value("digits")
    page.get_by_label("Label").fill("v1")
    button(page, "Upload").click()
    expect(page.locator(".flash")).to_contain_text("dense1/weights")

    page.goto("models/digits")
    page.evaluate(DROP, ["next.blob", list(blob(2).data)])
    page.get_by_label("Label").fill("v1")
    button(page, "Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("has the label v1")
    page.get_by_label("Label").fill("v2")
    button(page, "Upload").click()
    page.get_by_text("Compare with its parent").click()
    expect(page.locator("h1")).to_have_text("v1 → v2")
    assert service.get("/v1/models/digits/versions/v2")["sha256"] == sha(2)


def test_a_rollout_from_its_dry_run_to_its_roll_back(start, visit):
    service = start()
    service.push(1, 2)
    devices, page = service.fleet(4), visit(service)
    page.get_by_text("New rollout").click()
    button(page, "Dry run").click()
    expect(page.locator("#dry-run")).to_contain_text("making the patch")
    service.run_jobs()
    expect(page.locator("#dry-run")).to_contain_text("for whole blobs")
    for name, value in {"percent1": "25", "soak1": "", "percent2": "50"}.items():
        page.locator(f"[name={name}]").fill(value)
    page.get_by_label("Phase 2 needs approval").check()
    expect(button(page, "Start the rollout")).to_be_disabled()
    button(page, "Dry run").click()
    expect(page.locator("#dry-run")).to_contain_text("1 → 2 → 4 devices")
    button(page, "Start the rollout").click()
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

    devices[1].report(devices[1].poll(), "reverted", code=91)
    service.tick()
    expect(page.locator("#why")).to_contain_text("failed its self-test")
    expect(state).to_have_text("halted")
    button(page, "Roll back…").click()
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
    press(page, page.get_by_text("Next page"))
    expect(page.get_by_text("d050")).to_be_focused()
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

    async def proxy(scope, receive, send):
        assert scope["path"].startswith("/blob/")
        inner = {"path": scope["path"][5:], "raw_path": scope["raw_path"][5:]}
        await service.app(scope | inner, receive, send)

    page = visit(service, proxy, "/blob", java_script_enabled=False)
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
