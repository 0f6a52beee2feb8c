"""Writes the docs' screenshot of the demo: `python -m tests.consumers.dashboard.screenshot`."""

from io import BytesIO
from pathlib import Path

from PIL import Image

from tests.consumers.dashboard.chromium import launch_chromium
from tests.consumers.dashboard.support import read_logged_url, start_command

IMAGE_PATH = Path(__file__).parents[3] / "docs" / "images" / "dashboard.png"
IS_MID_OUTAGE = "session.shown?.status.clock >= '2026-01-05T16:00'"
WIDTH = 1360

if __name__ == "__main__":
    with launch_chromium() as browser, start_command("demo", "--paths", "--serve", "0") as demo:
        page = browser.new_page(viewport={"width": WIDTH, "height": 900}, bypass_csp=True)
        page.goto(f"{read_logged_url(demo, 'dashboard is at')}#sort=length&order=asc")
        page.wait_for_function(IS_MID_OUTAGE, timeout=300_000)
        page.wait_for_selector("#history svg")
        height = page.locator("#flow-card").bounding_box()["y"]
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": height}
        image = Image.open(BytesIO(page.screenshot(full_page=True, clip=clip)))
    image.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2).save(IMAGE_PATH, optimize=True)
