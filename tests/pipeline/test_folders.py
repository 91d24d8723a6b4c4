"""Other tools' folders as --counts. The inputs are copied to the task, as on a cloud, where no link leads back."""

import shutil

import anndata

import count_files as files
from launches import ONE_CORE
from sequencing import summary_of


def test_samples_keep_their_names_and_only_the_counts_are_copied(nextflow, tmp_path):
    counts, results = [files.planted_counts(seed=seed) for seed in range(4)], tmp_path / "Jo's results"
    for name, own in zip(("wt", "ko"), counts, strict=False):
        written = next(files.write_starsolo(own, tmp_path / name).rglob("spliced.mtx")).parent
        shutil.copytree(written, results / f"star/{name}/{name}.Solo.out/Velocyto/velocyto_raw")
        (results / f"star/{name}/{name}.Aligned.sortedByCoord.out.bam").touch()
    (results / "star/mtx_conversions").mkdir()
    files.write_kb_nac(counts[2], results / "kallisto/day 3.count")
    files.write_alevin_fry(counts[3], results / "simpleaf/day5/simpleaf_quant")
    given = ["star/*", "kallisto/*.count/counts_unfiltered", "simpleaf/day5/simpleaf_quant/af_quant/alevin"]
    options = ["--counts", ",".join(f"{results}/{each}" for each in given), "--stop_after", "prepare"]

    done = nextflow(tmp_path, *options, config=ONE_CORE + "process.stageInMode = 'copy'")
    assert list(summary_of(done.out / "prepare")["samples"]) == ["ko", "wt", "day 3", "day5"]
    assert anndata.read_h5ad(done.out / "prepare/counts.h5ad").n_obs >= 0.9 * sum(map(len, counts))
    assert list(tmp_path.glob("work/**/*.bam")) == []
