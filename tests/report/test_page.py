"""The report in a real browser, and its tables as a spreadsheet reads them."""

import csv
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from analysed import FORMULA, MATHS, SCRIPT


@pytest.fixture(scope="module")
def opened(planted, tmp_path_factory):
    """The page, moved away from its results, with everything that it logged and asked for."""
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH: run scripts/setup-chromium.sh")
    alone = tmp_path_factory.mktemp("mailed") / "report.html"
    shutil.copy(planted.folder / "report.html", alone)
    events = {name: [] for name in ("console", "pageerror", "dialog", "request")}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(offline=True)
        for name, seen in events.items():
            page.on(name, lambda event, seen=seen: seen.append(event))
        page.goto(alone.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        yield page, events


def test_it_opens_offline_with_no_error_and_asks_for_nothing(opened, planted):
    page, events = opened
    assert events["console"] == events["pageerror"] == events["dialog"] == []
    assert [request.url for request in events["request"] if not request.url.startswith("data:")] == [page.url]
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert min(widths) > 500
    assert (
        len(widths) == len(list(planted.folder.glob("downstream/*.png"))) == len(list(planted.folder.glob("*/*.pdf")))
    )


def test_it_leads_with_the_verdict_and_ends_with_the_methods(opened, planted):
    page, _ = opened
    titles = ["Direction", "Flow", "Genes", "Modules", "Conditions", "Modules on the tissue", "Quality", "Methods"]
    assert page.locator("h2").all_inner_texts() == titles
    assert "No slide was mapped" in page.inner_text("main")
    assert page.locator("#direction > div").first.inner_text().startswith("The data support a direction.")
    assert "earlier in 'treated' than in 'control'" in page.inner_text("#conditions")
    assert "planted_module_2" in page.inner_text("#modules")
    methods = page.inner_text("#methods")
    assert f"torch {planted.summary()['versions']['torch']}" in methods
    assert "doi:10.1038/s41592-025-02608-3" in methods


def test_a_click_on_a_driver_shows_its_own_counts_in_the_browser(opened, planted):
    page, _ = opened
    gene = planted.summary()["drivers"][1]["gene"]
    page.locator("#genes td a", has_text=gene).first.click()
    seen = (planted.cells()[:, gene].layers["spliced"] > 0).mean()
    expect(page.get_by_role("status")).to_contain_text(f"{gene} is detected in {seen:.0%} of the cells.")


def test_awkward_names_stay_text_in_the_page(opened):
    page, _ = opened
    assert f"{SCRIPT} → {FORMULA}" in page.inner_text("#flow")
    assert MATHS in page.inner_text("#direction")
    assert page.title() == page.inner_text("h1") == "</title><script>alert(1)</script>"
    assert page.locator("head script, header script, main script").count() == 0


@pytest.mark.parametrize("width", [360, 1280])
def test_nothing_sticks_out_of_the_screen(opened, width):
    page, _ = opened
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_no_table_holds_a_formula(planted):
    cells = set()
    for path in planted.folder.glob("downstream/*.csv"):
        with path.open(newline="") as file:
            cells.update(cell for row in csv.reader(file) for cell in row)
    assert {f"'{FORMULA}", SCRIPT} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]
