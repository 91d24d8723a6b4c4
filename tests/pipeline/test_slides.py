"""The sheet of slides, from the launch to the command line of the mapping."""


def test_slides_are_found_beside_their_sheet_and_a_missing_one_stops_the_run(nextflow, tmp_path):
    sheets = tmp_path / "sheets"
    for name in ("a b", "c"):
        (sheets / name / "outs").mkdir(parents=True)
        for file in ("filtered_feature_bc_matrix.h5", "possorted_genome_bam.bam"):
            (sheets / name / "outs" / file).touch()
    (tmp_path / "counts.h5ad").touch()
    (sheets / "slides.csv").write_text("Slide;Path;group\nit's;a b/outs;\nsecond;c/outs;all\nthird;c;liver\n")
    arguments = "--counts", "counts.h5ad", "--slides", "sheets/slides.csv", "--skip_uncertainty", "-stub-run"
    done = nextflow(tmp_path, *arguments)
    assert {"CHECK_SLIDES", "SPATIAL (all)", "REPORT (all)"} <= done.executed
    assert "The slide 'third' was not mapped" in done.output
    staged = {
        path.resolve() for path in tmp_path.glob("work/*/*/file?/*") if path.suffix == ".bam" or "matrix" in path.name
    }
    assert staged == {sheets / name / "outs/filtered_feature_bc_matrix.h5" for name in ("a b", "c")}

    (sheets / "c/outs").rename(sheets / "c/moved")
    assert "slides.csv, line 3" in nextflow(tmp_path, *arguments, fails=True).output
