"""The gene browser in a real browser, and the size of the page."""

import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from fateflow.errors import InputError
from fateflow.report import page as page_module
from fateflow.report import report
from fateflow.report.browser import BROWSER_FILE

ODD_GENE = '</div><img src=x onerror="alert(1)">'
CELLS, FITTED = 400, 40
RED, DEEPEST, INK = [255, 0, 0], [8, 29, 88], [31, 36, 41]
# The corners of the box round the pixels of one colour, as shares of the canvas.
BOX_OF_COLOUR = """(canvas, colour) => {
  const { data, width, height } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height - 30), at = [];
  for (let i = 0; i < width * height; i++) {
    if (data[4 * i + 3] === 255 && colour.every((part, j) => data[4 * i + j] === part)) at.push([i % width, i / width]);
  }
  const [xs, ys] = [at.map(([x]) => x / width), at.map(([, y]) => 1 - y / height)];
  return at.length ? [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)] : null;
}"""


def run_with_genes(planted, folder, genes):
    """Time runs from left to right. `Late` is fitted and fills its last quarter, and `Early` its first tenth."""
    shutil.copytree(planted.folder, folder, ignore=shutil.ignore_patterns("*.h5ad", "*.pdf", "report.html"))
    rng, time = np.random.default_rng(0), np.linspace(0, 1, CELLS)
    names = np.array([f"filler{gene}" for gene in range(genes)], object)
    spliced, curves = rng.poisson(3, (genes, CELLS)), rng.random((FITTED, 2, 2, 20))
    names[[35, 50, 51]] = "Late", "Early", ODD_GENE
    spliced[35], spliced[50] = 2000 * (time > 0.75), time < 0.1
    curves[35, 1, 0], curves[35, 1, 1] = 500, np.linspace(0, 1000, 20)  # The cells' level is 1,000 in both layers.
    np.savez(
        folder / "downstream" / BROWSER_FILE,
        genes=names.astype(str),
        spliced=spliced.astype(np.uint16),
        unspliced=spliced[:FITTED].astype(np.uint16),
        size=np.full((2, CELLS), 2.0),
        xy=np.column_stack([time, rng.random(CELLS)]),
        time=time,
        phase=np.where(time < 0.2, 30 * time, np.nan),
        cluster=np.arange(CELLS) % 3 - 1,
        cluster_names=["blue", "<b>red"],
        cluster_colours=["#0000ff", "#ff0000"],
        lineage_names=["to blue", "to <b>red"],
        on_lineage=np.ones((2, CELLS), bool),
        curve_time=np.tile(np.linspace(0, 1, 20), (2, 1)),
        curves=curves,
        fit_error=1 + np.arange(FITTED) / 100,
    )
    return folder


@pytest.fixture(scope="module")
def page(planted, tmp_path_factory):
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH: run scripts/setup-chromium.sh")
    folder, faults = run_with_genes(planted, tmp_path_factory.mktemp("browser") / "run", 60), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(offline=True)
        for name in ("pageerror", "dialog"):
            page.on(name, lambda event: faults.append(event))
        page.goto(report(folder, out=folder).as_uri())
        yield page
    assert faults == []


def boxes(page, gene, status, colour):
    page.get_by_label("Gene", exact=True).fill(gene)
    expect(page.get_by_role("status")).to_contain_text(status)
    return [canvas.evaluate(BOX_OF_COLOUR, colour) for canvas in page.locator("#gene-browser canvas").all()]


def test_a_fitted_gene_shows_where_it_is_and_its_curves(page):
    status = "Late is detected in 25% of the cells. Beyond noise, its counts are at most 1.35-fold off"
    assert boxes(page, " late ", status, DEEPEST)[0][:2] == pytest.approx([0.72, 0.97], abs=0.04)
    _, along_time, portrait = boxes(page, "LATE", status, RED)
    assert along_time[2:] == pytest.approx([0.05, 0.95], abs=0.05)
    assert portrait[2:] == pytest.approx([0.5, 0.5], abs=0.04)
    page.get_by_label("Lineage").select_option(label="to blue")
    assert boxes(page, "Late", status, RED)[2] is None
    page.get_by_label("Lineage").select_option(label="All")


def test_a_gene_that_was_not_fitted_has_a_map_and_a_trend_but_no_portrait(page):
    status = "Early is detected in 10% of the cells. It was not fitted"
    assert boxes(page, "Early", status, DEEPEST)[0][1] < 0.15
    _, along_time, portrait = boxes(page, "Early", status, RED)
    assert (along_time[3] > 0.9, portrait) == (True, None)


def test_cycling_cells_can_be_followed_round_the_cycle(page):
    page.get_by_label("Lineage").select_option(label="round the cycle")
    line = boxes(page, "Early", "Early is detected", INK)[1]
    assert line[1] > 0.85  # Along time, these cells end at a fifth of the way.
    assert line[3] > 0.9
    page.get_by_label("Lineage").select_option(label="All")


def test_names_are_offered_and_stay_text(page):
    boxes(page, "filler5", "filler5 is detected", RED)
    assert page.locator("#gene-choices option").count() == 9
    boxes(page, ODD_GENE, f"{ODD_GENE} is detected", RED)
    boxes(page, "<b>nosuch", "This page has no gene <b>nosuch.", RED)
    assert page.inner_text("#gene-browser .legend").split() == ["blue", "<b>red"]


def test_a_page_that_is_too_large_gives_up_pixels_and_its_last_genes(planted, tmp_path, monkeypatch):
    folder = run_with_genes(planted, tmp_path / "run", 6000)
    noise = np.random.default_rng(0).integers(256, size=(1000, 1000, 3), dtype=np.uint8)
    Image.fromarray(noise).save(folder / "downstream/time.png")
    monkeypatch.setattr(page_module, "MOST_BYTES", 1_500_000)
    monkeypatch.setattr(page_module, "BROWSER_BYTES", 1_000_000)
    text = report(folder, out=folder).read_text()
    assert 700_000 < len(text.encode()) <= 1_500_000
    assert text.count("<img") == len(list(folder.glob("downstream/*.png")))
    held, left_out = re.search(r"holds ([\d,]+) genes .* no room for ([\d,]+) more", text).groups()
    assert int(held.replace(",", "")) + int(left_out.replace(",", "")) == 6000


def test_a_damaged_file_is_named(planted, tmp_path):
    path = run_with_genes(planted, tmp_path / "run", 60) / "downstream" / BROWSER_FILE
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"gene_browser\.npz is missing or damaged"):
        report(tmp_path / "run", out=tmp_path)
