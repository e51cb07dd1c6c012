"""The pages without a browser: a cookie jar, and enough of a parser to read what comes back."""

from html.parser import HTMLParser

from fastapi.testclient import TestClient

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

    def links(self, **having):
        found = (a for tag, a in self.elements if tag == "a" and having.items() <= a.items())
        return [str(self.response.url.join(a["href"])) for a in found]

    def says(self, *words, status=200):
        assert self.status == status, self.text
        for word in words:
            assert word in self.text
        return self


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

    def crawl(self, start="fleet"):
        """Every page that links lead to, each with the first query that it is linked with."""
        waiting, seen = [self.get(start)], set()
        while waiting:
            yield (page := waiting.pop())
            for link in page.links():
                place = link.partition("#")[0].partition("?")[0]
                if place not in seen and not place.endswith("/blob"):
                    seen.add(place)
                    waiting.append(self.get(link))
