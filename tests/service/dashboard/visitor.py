"""The pages without a browser: a cookie jar, and enough of a parser to read what comes back."""

import re
from html import unescape
from html.parser import HTMLParser

from fastapi.testclient import TestClient

from service.dashboard.plan_form import DEFAULTS
from service.dashboard.sessions import COOKIE


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.response, self.status, self.path = response, response.status_code, response.url.path
        self.elements, self._words = [], []
        self.feed(response.text)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag in ("td", "th", "dd", "dt", "small"):
            self._words.append(" ")

    def handle_data(self, data):
        self._words.append(data)

    def field(self, name):
        return next(a["value"] for _, a in self.elements if a.get("name") == name)

    def mistakes(self):
        """The words beside each field that is marked as wrong."""
        marked = [a["name"] for _, a in self.elements if "aria-invalid" in a]
        words = dict(re.findall(r'id="mistake-(\w+)">([^<]*)', self.response.text))
        assert marked == list(words)
        return {name: unescape(text) for name, text in words.items()}

    def form(self, action):
        """What a browser would send of a dialog's text fields, if nothing were typed."""
        markup = re.search(rf'id="ask-{action}".*?</form>', self.response.text, re.S)[0]
        fields = re.findall(r'<input [^>]*?name="(\w+)"[^>]*? value="([^"]*)"', markup)
        fields += re.findall(r'<textarea name="(\w+)"[^>]*>([^<]*)', markup)
        return {name: unescape(text).replace("\n", "\r\n") for name, text in fields}

    def links(self, **having):
        found = (a for tag, a in self.elements if tag == "a" and having.items() <= a.items())
        return [str(self.response.url.join(a["href"])) for a in found if "//" not in a["href"]]

    def says(self, *words, status=200):
        assert self.status == status, self.text
        for word in words:
            assert word in self.text, (word, self.text)
        return self


def listed(page):
    """The devices that it links to."""
    return [link.rpartition("/")[2] for link in page.links() if "/ui/devices/" in link]


class Visitor:
    def __init__(self, service, token=None):
        self.http = TestClient(service.app)
        self.key = Page(self.http.post("/", data={"token": token or service.token})).field(
            "form_key"
        )

    @property
    def secret(self):
        return self.http.cookies[COOKIE]

    def get(self, path, **query):
        url = path if "://" in path else f"/ui/{path}"
        return Page(self.http.get(url, params=query or None))

    def post(self, path, headers=None, file=None, **fields):
        files = None if file is None else {"file": ("model.tflite", file)}
        data = {"form_key": self.key} | fields
        return Page(self.http.post(f"/ui/{path}", data=data, files=files, headers=headers))

    def dry_run(self, **fields):
        return self.get("rollouts/new", **DEFAULTS | fields, dry_run=1)

    def start(self, dry_run):
        path = str(dry_run.response.url).partition("/ui/")[2]
        return self.post(path, action="start", seal=dry_run.field("seal"))

    def crawl(self, start="fleet"):
        """Every page that links lead to, each with the first query that it is linked with."""
        waiting, seen = [self.get(start)], set()
        while waiting:
            yield (page := waiting.pop())
            for link in page.links():
                path = link.partition("#")[0].partition("?")[0]
                if path not in seen and not path.endswith("/blob"):
                    seen.add(path)
                    waiting.append(self.get(link))
