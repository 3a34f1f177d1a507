"""Opens HTML reports in Chromium and uses them as a person would: browser.py [--shots FOLDER] PAGE..."""

import argparse
import shutil
import sys
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"]

# The middle of the largest block, in the page's pixels.
LARGEST_BLOCK = """() => {
  const area = (block) => block.size * (block.end - block.start);
  const block = blocks.reduce((a, b) => (area(b) > area(a) ? b : a));
  const at = scale(map), corner = map.getBoundingClientRect();
  const [x, y] = [at.x((block.start + block.end) / 2), at.y(block.low + block.size / 2)];
  return [block.name, corner.x + x, corner.y + y];
}"""
COLOURS_DRAWN = """() => {
  const pixels = map.getContext("2d").getImageData(0, 0, map.width, map.height).data;
  return new Set(new Uint32Array(pixels.buffer)).size;
}"""


def use(page: Page, file: Path, shots: Path | None) -> None:
    def shoot(moment: str) -> None:
        if shots:
            page.screenshot(path=shots / f"{file.stem}-{moment}.png")

    page.goto(file.resolve().as_uri())
    canvas = page.locator("#map[data-view]")
    whole = canvas.get_attribute("data-view") or ""
    assert page.evaluate(COLOURS_DRAWN) > 8, "the map is blank"

    name, x, y = page.evaluate(LARGEST_BLOCK)
    page.mouse.move(x, y)
    expect(page.locator("#details")).to_contain_text(name)
    shoot("hover")

    page.mouse.wheel(0, -100)
    expect(canvas).not_to_have_attribute("data-view", whole)
    page.get_by_role("button", name="Show all").click()
    expect(canvas).to_have_attribute("data-view", whole)

    page.get_by_role("searchbox").fill("no tensor has this name")
    expect(page.locator("#found")).to_contain_text("0 of")
    page.get_by_role("searchbox").fill(name)
    assert not page.locator("#found").inner_text().startswith("0 "), "the search finds nothing"
    shoot("search")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="+", type=Path)
    parser.add_argument("--shots", type=Path)
    args = parser.parse_args()
    chromium = shutil.which("chromium") or sys.exit("error: `chromium` is not on the PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        complaints: list[str] = []
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("console", lambda message: complaints.append(message.text) if message.type == "error" else None)
        page.on("request", lambda request: None if request.is_navigation_request() else complaints.append(request.url))
        for file in args.pages:
            use(page, file, args.shots)
            assert not complaints, complaints
            print(f"{file.name} works, with no console error and no request")


if __name__ == "__main__":
    main()
