"""Sessions, roles, and what keeps other sites and users' markup out."""

import re
from urllib.parse import quote

import pytest
from fastapi.testclient import TestClient

from blobtool.blob import pack
from service.dashboard.routes import dashboard_routes
from service.dashboard.sessions import COOKIE, LIFETIME_SECONDS
from tests.service.dashboard.visitor import Page, Visitor
from tests.service.harness import MODEL, Caller, Device, blob, plan, sha

MARKUP = "\"'><img src=x onerror=alert(1)>{{7*7}}&amp;"

# Each page or form, and the API's route that does the same.
SAME_AS = {
    "GET fleet": "GET fleet",
    "POST fleet": "POST fleet/resume",
    "GET devices/d0": "GET devices/d0",
    "POST devices/d0": "PATCH devices/d0",
    "GET models": "GET models",
    "POST models": "POST models/digits/versions",
    "GET models/digits": "GET models/digits",
    "POST models/digits": "POST models/digits/versions",
    "GET models/digits/compare": "GET models/digits/compare/1/2",
    "GET models/digits/versions/1": "GET models/digits/versions/1",
    "POST models/digits/versions/1": "PATCH models/digits/versions/1",
    "GET models/digits/versions/1/blob": f"GET blobs/{sha(1)}",
    "GET rollouts": "GET rollouts",
    "GET rollouts/new": "POST rollouts/dry-run",
    "POST rollouts/new": "POST rollouts",
    "GET rollouts/1": "GET rollouts/1",
    "POST rollouts/1": "POST rollouts/1/pause",
    "GET audit": "GET audit",
}
PAIRS = [(page.split(), route.split()) for page, route in SAME_AS.items()]
FORMS = [path for (method, path), _ in PAIRS if method == "POST"] + ["sign-out"]


@pytest.fixture
def small(start):
    service = start()
    service.push(1, 2)
    service.device()
    service.roll_out()
    return service


def test_the_table_above_has_every_page_and_form():
    others = "/", "/ui", "/ui/static", "/ui/sign-out", "/ui/{rest:path}"
    for route in dashboard_routes():
        for method in set() if route.path in others else route.methods - {"HEAD"}:
            paths = [f"/ui/{path}" for (verb, path), _ in PAIRS if verb == method]
            assert any(map(route.path_regex.match, paths)), (method, route.path)


def test_each_role_may_do_what_it_may_in_the_api(small):
    refusals = {}
    for role in "viewer", "publisher", "operator", "admin":
        caller = small.caller(role)
        visitor = Visitor(small, caller.token)
        for (method, path), (verb, route) in PAIRS:
            page = visitor.get(path) if method == "GET" else visitor.post(path)
            answer = caller.send(verb, f"/v1/{route}", content=b"{")
            assert page.status < 500 and answer.status_code not in (404, 405), (role, path)
            assert (page.status == 403) == (answer.status_code == 403), (role, method, path)
            refusals[role] = refusals.get(role, 0) + (page.status == 403)
    assert refusals == {"viewer": 9, "publisher": 5, "operator": 1, "admin": 0}


def test_a_viewer_is_shown_no_form_or_link_that_would_be_refused(scene):
    viewer = Visitor(scene.service, scene.service.caller("viewer").token)
    for page in viewer.crawl():
        posts = [a for tag, a in page.says().elements if tag == "form" and "method" in a]
        assert [form["action"].rpartition("/")[2] for form in posts] == ["sign-out"]
    viewer.get("devices/osaka-001").says("Revoke…", "Needs the operator role. Yours is viewer.")
    viewer.get("rollouts/2").says("Roll back", "Needs the operator role")
    viewer.get("models/digits/versions/v2").says("Edit…", "Needs the publisher role")


def test_without_a_session_everything_leads_to_the_form(small):
    stranger = TestClient(small.app, headers={"Authorization": f"Bearer {small.token}"})
    for (method, path), _ in PAIRS:
        page = Page(stranger.request(method, f"/ui/{path}")).says("Sign in")
        assert page.path == "/" and "digits" not in page.text


def test_a_session_is_no_token_and_a_token_is_no_session(small):
    visitor = Visitor(small)
    assert visitor.http.get("/v1/models").status_code == 401
    assert Caller(small.http, visitor.secret).send("GET", "/v1/models").status_code == 401
    assert TestClient(small.app, cookies={COOKIE: small.token}).get("/ui/fleet").url.path == "/"


def test_only_people_s_tokens_sign_in(small):
    def answer(token):
        return Page(TestClient(small.app).post("/", data={"token": token}))

    for caller in small.caller("gateway"), small.caller("enrolment"):
        answer(caller.token).says("role", status=403)
    for wrong in "", "bt_wrong", small.device("d1").api.token, "é\0":
        answer(wrong).says("unknown or revoked", status=401)
    for pasted in "{}\r\n", ' "{}" ', "Bearer {}", "\ufeff{}":
        assert answer(pasted.format(small.token)).path == "/ui/fleet"


def test_a_session_ends_with_its_token_its_time_or_signing_out(service):
    revoked = service.post("/v1/tokens", {"name": "gone", "role": "viewer"})
    tokens = revoked["token"], service.caller("viewer", expires_in_seconds=5).token, None, None
    visitors = [Visitor(service, token) for token in tokens]
    copies = [TestClient(service.app, cookies={COOKIE: v.secret}) for v in visitors]

    def signed_in():
        return [copy.get("/ui/fleet").url.path != "/" for copy in copies]

    assert signed_in() == [True] * 4
    service.delete(f"/v1/tokens/{revoked['id']}")
    service.now += 5
    visitors[2].post("sign-out").says("Sign in")
    assert signed_in() == [False, False, False, True] and not visitors[2].http.cookies
    service.now += LIFETIME_SECONDS
    assert signed_in() == [False] * 4


def test_the_cookie_is_hidden_from_scripts_and_stored_only_as_a_hash(start, tmp_path):
    service = start()
    for scheme in "http", "https":
        http = TestClient(service.app, f"{scheme}://testserver", follow_redirects=False)
        cookie = http.post("/", data={"token": service.token}).headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie and service.token not in cookie
        assert ("Secure" in cookie) == (scheme == "https")
        stored = b"".join(path.read_bytes() for path in (tmp_path / "data").glob("service.db*"))
        assert http.cookies[COOKIE].encode() not in stored


def test_signing_in_leads_only_to_the_dashboard_s_own_pages(start):
    service = start()
    http = TestClient(service.app, follow_redirects=False)

    def onwards(wanted):
        answer = http.post("/", params={"next": wanted}, data={"token": service.token})
        return answer.headers["location"]

    assert onwards("ui/fleet?search=a%20b") == "./ui/fleet?search=a%20b"
    for wanted in "//other.test", "https://other.test", "\\\\other.test", "ui/a\r\nX: y", "v1/gc":
        assert onwards(wanted) == "./ui/fleet"


def test_forms_from_other_sites_or_sessions_change_nothing(small):
    visitor, other = Visitor(small), Visitor(small)
    before, fields = small.actions(), {"action": "pause", "label": "changed"}
    for path in FORMS:
        for key in "", "é", other.key:
            visitor.post(path, form_key=key, **fields).says("earlier sign-in", status=403)
        for headers in [
            {"Sec-Fetch-Site": "cross-site"},
            {"Sec-Fetch-Site": "same-site", "Origin": "http://testserver:81"},
            {"Origin": "http://testserver.other.test"},
            {"Origin": "null"},
        ]:
            visitor.post(path, headers, **fields).says("another site", status=403)
        assert visitor.get(path, form_key=visitor.key, **fields).status == 200
    login = visitor.http.post("/", data={"token": small.token}, headers={"Origin": "http://a.test"})
    assert login.status_code == 403 and small.actions() == before
    visitor.post("rollouts/1", {"Origin": "http://testserver"}, action="pause").says("Paused")


def test_the_public_address_is_the_service_s_own_site(start):
    service = start(public_url="http://fleet.test/blob")
    Visitor(service).post("sign-out", {"Origin": "http://fleet.test"}).says("Sign in")


def test_every_answer_has_the_policy_and_needs_nothing_from_elsewhere(scene):
    visitor = Visitor(scene.service)
    sign_in = Page(TestClient(scene.service.app).get("/"))
    for page in sign_in, visitor.get("nowhere"), *visitor.crawl():
        headers = page.response.headers
        rules = dict(r.split(" ", 1) for r in headers["content-security-policy"].split("; "))
        assert set(rules.values()) == {"'none'", "'self'", "'script'"}
        assert rules["default-src"] == rules["frame-ancestors"] == rules["base-uri"] == "'none'"
        assert headers["cache-control"] == "no-store"
        for tag, attributes in page.elements:
            assert tag != "style" and (tag != "script" or "src" in attributes)
            assert not [name for name in attributes if name == "style" or name.startswith("on")]
            assert not re.match(r"\w+:|/", attributes.get("src") or attributes.get("href") or "")


def test_what_users_and_devices_write_stays_text(service):
    tag = MARKUP.replace("=", " ").replace(";", "")
    name = f"{MARKUP} 100%?#\\é"
    service.push(1, notes=MARKUP, metric=f"{tag}=1")
    keyed = pack(MODEL, keys={"labels": MARKUP})
    service.post("/v1/models/digits/versions", content=keyed.data)
    service.push(2, parent="2")
    service.post("/v1/devices", {"name": name, "tags": [tag], "attributes": {tag: MARKUP}})
    token = service.post(f"/v1/devices/{quote(name, safe='')}/token")["token"]
    device = Device(service, Caller(service.http, token), name, runtime=MARKUP)
    device.send_status()
    service.post("/v1/rollouts", plan(name=MARKUP, target={"tags": [tag]}))
    device.report(device.poll(), "failed", error=MARKUP)
    service.tick()
    visitor = Visitor(service)
    pages = [*visitor.crawl(), visitor.get("fleet", search=MARKUP, tag=MARKUP, active=MARKUP)]
    pages += [
        visitor.get("models/digits/compare", link=MARKUP),
        visitor.get("audit", action=MARKUP, search=MARKUP),
    ]
    assert {page.status for page in pages} == {200}
    pages.append(visitor.dry_run(version=MARKUP, name=MARKUP, percent1=MARKUP))
    for page in pages:
        assert not [a for _, a in page.elements if a.get("src") == "x" or "onerror" in a]
    showing = {page.path for page in pages if MARKUP in page.text}
    places = "fleet", f"devices/{name}", "rollouts", "rollouts/1", "rollouts/new", "models/digits"
    places += "models/digits/versions/1", "models/digits/versions/2", "models/digits/compare"
    assert {f"/ui/{place}" for place in places} <= showing
    assert blob(2).sha256 in visitor.get("models/digits/versions/3").text
