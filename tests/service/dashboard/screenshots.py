"""Pictures of every page, to look at: python -m tests.service.dashboard.screenshots FOLDER"""

import sys
import tempfile
from pathlib import Path

from tests.service.dashboard.browser import chromium, listening, sign_in
from tests.service.dashboard.scene import Scene
from tests.service.harness import Service

PAGES = {
    "fleet": "fleet",
    "models": "models",
    "model": "models/digits",
    "version": "models/digits/versions/v2",
    "compare": "models/digits/compare?old=v1&new=v2",
    "rollouts": "rollouts",
    "plan": "rollouts/new",
    "dry-run": "rollouts/new?dry_run=1&version=digits/v2-rc&windows=22:00-06:00 Europe/Berlin",
    "mistakes": "rollouts/new?dry_run=1&percent1=50&percent2=5&soak1=10&silent_percent=200",
    "retire-key": "rollouts/new?order=retire-key",
    "halted": "rollouts/2",
    "running": "rollouts/3",
    "device": "devices/osaka-001",
    "audit": "audit",
}
LOOKS = {"light": (1200, 800), "dark": (390, 800)}


def main(folder):
    with (
        tempfile.TemporaryDirectory() as data,
        Service({"data": Path(data)}) as service,
        listening(service.app) as url,
        chromium() as browser,
    ):
        Scene(service, 120)
        for look, (width, height) in LOOKS.items():
            page = browser.new_page(color_scheme=look, viewport={"width": width, "height": height})
            sign_in(page, f"{url}/", service.token)
            for name, path in PAGES.items():
                page.goto(f"{url}/ui/{path}")
                page.screenshot(path=folder / f"{name}-{look}.png", full_page=name != "fleet")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
