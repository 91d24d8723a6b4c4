"""Reading slides, and lining their genes up with a fit's."""

import gzip
import io
import shutil
from dataclasses import replace

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy
from PIL import Image
from scipy import sparse

from benchmarks.spatial import read_slide
from fateflow.core.genes import pair_genes
from fateflow.errors import InputError
from fateflow.io.slide_files import default_names
from fateflow.io.slide_sheet import read_slide_sheet
from fateflow.settings.spatial import SpatialSettings
from fateflow.tissue.alignment import Alignment
from fateflow.tissue.genes import most_telling

MATRIX, POSITIONS = "filtered_feature_bc_matrix", "spatial/tissue_positions.csv"


@pytest.fixture
def folder(experiment, tmp_path):
    return shutil.copytree(experiment / "slide", tmp_path / "sample" / "outs")


@pytest.fixture(scope="module")
def slide(experiment):
    return read_slide(experiment / "slide")


def alignment_of(fit, *slides, **options):
    return Alignment.checked(fit, slides, SpatialSettings(**options), lambda _: None)


def assert_same(found, slide):
    assert list(found.barcodes) == list(slide.barcodes)
    assert list(found.genes["gene_symbol"]) == list(slide.genes["gene_symbol"])
    assert (found.counts != slide.counts).nnz == 0
    np.testing.assert_array_equal(found.points, slide.points)


@pytest.mark.filterwarnings("ignore")
def test_a_real_cytassist_slide_reads_as_scanpy_reads_it(data):
    path = data / "spatial/visium_cytassist_embryo"
    found, expected = read_slide(path), scanpy.read_10x_h5(path / f"{MATRIX}.h5")
    assert found.counts.shape == (2898, 19_465)
    assert (found.counts != expected.X).nnz == 0
    places = pd.read_csv(path / POSITIONS, index_col=0).loc[expected.obs_names]
    np.testing.assert_allclose(found.points, places[["pxl_col_in_fullres", "pxl_row_in_fullres"]])
    assert (found.points * found.image.scale < found.image.pixels.shape[1::-1]).all()


@pytest.mark.parametrize("name", ["tissue_positions_list.csv", "tissue_positions.csv.gz", "tissue_positions.parquet"])
def test_spots_keep_their_places_in_every_layout_and_order(folder, slide, name):
    table = pd.read_csv(folder / POSITIONS).sample(frac=1, random_state=0)
    (folder / POSITIONS).unlink()
    if name.endswith("parquet"):
        table.to_parquet(folder / "spatial" / name)
    else:
        table.to_csv(folder / "spatial" / name, index=False, header="list" not in name)
    assert_same(read_slide(folder.parent), slide)


@pytest.fixture
def raw_h5(folder, slide):
    """With an antibody, and a spot off the tissue."""
    shutil.rmtree(folder / MATRIX)
    outside = pd.read_csv(folder / POSITIONS).query("in_tissue == 0")["barcode"].iloc[0]
    counts = sparse.csr_matrix(np.pad(slide.counts.toarray(), ((1, 0), (0, 1)), constant_values=7))
    names, kinds = [*slide.genes["gene_symbol"], "Gene0"], ["Gene Expression"] * len(slide.genes) + ["Antibody Capture"]
    texts = {"barcodes": [outside, *slide.barcodes], "features/id": names, "features/name": names}
    with h5py.File(path := folder / "GSM1_raw_feature_bc_matrix.h5", "w") as file:
        matrix = file.create_group("matrix")
        matrix.update(data=counts.data, indices=counts.indices, indptr=counts.indptr, shape=counts.shape[::-1])
        matrix.update({key: np.array(text, "S") for key, text in (texts | {"features/feature_type": kinds}).items()})
    return path


def test_a_raw_h5_loses_its_antibodies_and_the_spots_off_the_tissue(raw_h5, slide):
    assert_same(read_slide(raw_h5.parent), slide)
    with pytest.raises(InputError, match="only a part of a slide"):
        read_slide(raw_h5)


@pytest.mark.parametrize(
    ("key", "value"), [("indices", 2 * 10**9), ("indices", -1), ("indptr", 10**9), ("shape", 10**9), ("data", None)]
)
def test_a_damaged_h5_is_refused(raw_h5, key, value):
    with h5py.File(raw_h5, "r+") as file:
        if value is None:
            del file["matrix"][key]
            file["matrix"].create_dataset(key, (10**11,), np.int32, chunks=(64,))
        else:
            file["matrix"][key][1] = value
    with pytest.raises(InputError, match="damaged"):
        read_slide(raw_h5.parent)


@pytest.mark.parametrize("given", [".", "outs", "outs/binned_outputs"])
def test_visium_hd_gives_its_largest_bins_and_names_the_others(experiment, slide, tmp_path, given, caplog):
    bins = tmp_path / "outs/binned_outputs"
    for folder in (bins / "square_002um", bins / "square_008um", tmp_path / "outs/spatial"):
        folder.mkdir(parents=True)
    scales = shutil.copytree(experiment / "slide", bins / "square_016um") / "spatial/scalefactors_json.json"
    scales.write_text(scales.read_text().replace("{", '{"bin_size_um": 16,'))
    assert_same(found := read_slide(tmp_path / given), slide)
    assert (found.bin_um, default_names([tmp_path / given])) == (16, [tmp_path.name])
    assert "'square_002um', 'square_008um'" in caplog.text


@pytest.mark.parametrize(
    "write",
    [
        lambda x, y: pd.DataFrame({"barcode": "a", "imagerow": y, "imagecol": x}),
        lambda x, y: pd.DataFrame({"barcode": "a", "u": x, "v": y}),
        lambda x, y: np.column_stack([x, y]).astype(str).astype(object),
    ],
)
def test_coordinates_keep_their_meaning_as_a_table_or_as_text(slide, tmp_path, write):
    spots, points = anndata.AnnData(slide.counts, pd.DataFrame(index=slide.barcodes)), write(*slide.points.T)
    spots.var_names = list(slide.genes["gene_symbol"])
    spots.obsm["spatial"] = points.set_axis(slide.barcodes) if isinstance(points, pd.DataFrame) else points
    spots.write_h5ad(tmp_path / "a.h5ad")
    assert_same(read_slide(tmp_path / "a.h5ad"), slide)


def test_damaged_signatures_are_refused(planted, slide):
    for change in ({"molecules": planted.molecules * np.nan}, {"modules": planted.modules.assign(follows=9)}):
        with pytest.raises(InputError, match="signatures of the fit are damaged"):
            alignment_of(replace(planted, **change), slide)


def blank_png(side):
    Image.new("1", (side, side)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_an_h5ad_gives_its_raw_counts_and_refuses_to_do_without_them_or_coordinates(slide, tmp_path):
    path, spots = tmp_path / "a.h5ad", anndata.AnnData(slide.counts.log1p(), obs=pd.DataFrame(index=slide.barcodes))
    spots.var_names = list(slide.genes["gene_symbol"])
    spots.write_h5ad(path)
    with pytest.raises(InputError, match=r"a\.h5ad has no coordinates"):
        read_slide(path)
    spots.obsm["spatial"] = slide.points
    spots.write_h5ad(path)
    with pytest.raises(InputError, match="does not hold raw counts"):
        read_slide(path)
    spots.layers["counts"] = slide.counts.astype(float)
    spots.write_h5ad(path)
    assert_same(read_slide(path), slide)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (POSITIONS, None, "has no tissue_positions.csv"),
        (POSITIONS, b"SPOT1-1,1,0,0,5,5\n", "has no place for"),
        (POSITIONS, b"a,b\n1,2\n", "is not a table of barcode"),
        (
            f"{MATRIX}/matrix.mtx.gz",
            gzip.compress(b"%%MatrixMarket matrix coordinate integer general\n")[:-9],
            "damaged",
        ),
        (f"{MATRIX}/barcodes.tsv.gz", gzip.compress(b"SPOT1-1\n"), "from another run"),
        ("spatial/scalefactors_json.json", b"{}", "gives no tissue_lowres_scalef"),
        ("spatial/tissue_lowres_image.png", b"text", "not an image"),
        ("spatial/tissue_lowres_image.png", blank_png(64)[:-30], "truncated"),
        ("spatial/tissue_lowres_image.png", blank_png(8100), "over 64,000,000 pixels"),
        ("spatial/scalefactors_json.json", b'{"tissue_lowres_scalef": NaN}', "gives no tissue_lowres_scalef"),
        ("spatial/scalefactors_json.json", b"[" * 100_000, "not a JSON object"),
        (
            f"{MATRIX}/matrix.mtx.gz",
            gzip.compress(b"%%MatrixMarket matrix coordinate integer general\n80 9 99999999999\n"),
            "damaged|truncated",
        ),
    ],
    ids=range(12),
)
def test_a_broken_folder_is_refused_by_name(folder, name, content, message):
    (folder / name).write_bytes(content) if content else (folder / name).unlink()
    with pytest.raises(InputError, match=message) as refusal:
        read_slide(folder)
    assert str(folder) in str(refusal.value)


@pytest.mark.parametrize(
    ("rename", "key"),
    [
        (lambda genes: genes["gene_id"], "ids"),
        (lambda genes: genes["gene_id"].str.replace(".3", ".12"), "ids without versions"),
        (lambda genes: genes["gene_id"].str.removesuffix(".3"), "ids without versions"),
        (lambda genes: genes["gene_symbol"], "symbols"),
        (lambda genes: genes["gene_symbol"].str.upper(), "symbols without regard to case"),
    ],
)
def test_genes_line_up_by_whichever_key_is_shared(planted, rename, key):
    order = np.random.default_rng(0).permutation(len(planted.genes))[:60]
    names = rename(planted.genes).to_numpy()[order]
    one_key = pd.DataFrame({"gene_id": names, "gene_symbol": names})
    match = pair_genes(planted.genes, one_key)
    assert (match.key, match.shared) == (key, 60)
    np.testing.assert_array_equal(match.columns[order], np.arange(60))
    np.testing.assert_array_equal(pair_genes(one_key, planted.genes).columns, order)


def test_each_gene_left_out_has_its_reason(planted, slide):
    symbols = ["mt-Co1", *planted.genes["gene_symbol"][1:]]
    fit = replace(planted, genes=planted.genes.assign(gene_symbol=symbols))
    symbols[2] = symbols[1]  # One symbol for two genes
    counts = slide.counts.multiply(np.arange(len(symbols)) != 3).tocsr()
    changed = replace(slide, counts=counts, genes=slide.genes.assign(gene_symbol=symbols))
    alignment = alignment_of(fit, changed, exclude_genes=["gene4"], map_genes=70)
    reasons = ["mitochondrial", *["not on every slide"] * 2, "no counts on the slides", "excluded"]
    assert list(alignment.status[:5]) == reasons
    assert alignment.signatures.shape == (6, 70)
    np.testing.assert_array_equal(alignment.counts.toarray(), slide.counts.toarray()[:, alignment.status == "used"])
    with pytest.raises(InputError, match="neither the fit nor a slide has Gene_4"):
        alignment_of(fit, changed, exclude_genes=["Gene_4"])


def test_a_faint_module_keeps_its_markers_among_the_genes_chosen():
    signatures = np.ones((3, 300))
    signatures[0, :50], signatures[1, 50:100], signatures[2, 290:] = 200, 200, 5
    assert set(range(290, 300)) <= set(most_telling(signatures, signatures.sum(0), 30))


def test_too_few_shared_genes_end_the_command_with_examples_and_no_files(fateflow, experiment, folder, tmp_path):
    lines = "".join(f"ENSG{n:011}\tHS{n}\tGene Expression\n" for n in range(80))
    (folder / MATRIX / "features.tsv.gz").write_bytes(gzip.compress(lines.encode()))
    done = fateflow("spatial", experiment / "fit", folder, "--out", tmp_path / "out", expect=2)
    assert all(text in done.stderr for text in ("shares 0 of its 80 genes", "Gene0", "HS0"))
    assert not (tmp_path / "out").exists()


def test_slides_are_named_by_what_tells_their_paths_apart(tmp_path):
    assert default_names([tmp_path / "a/outs", tmp_path / "b.h5ad"]) == ["a", "b"]
    assert default_names([tmp_path / "a/s/outs", tmp_path / "b/s"]) == ["a_s", "b_s"]
    with pytest.raises(InputError, match="given twice"):
        default_names([tmp_path / "a", tmp_path / "a/outs"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slide,folder\na,b\n", "no column 'path'"),
        ("slide,path\n", "lists no slide"),
        ("slide,path\na,\n", "line 2: 'path' is empty"),
        ("slide,path\na/b,c\n", "line 2: 'a/b' cannot name"),
        ("slide,path,group\na,b,x\n\na,c,\n", "lines 2 and 4: the same slide"),
    ],
)
def test_a_wrong_sheet_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "slides.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_slide_sheet(tmp_path / "slides.csv")
