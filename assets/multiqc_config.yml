no_version_check: true # Compute nodes are often offline.
no_ai: true
show_analysis_paths: false # The page is mailed.
run_modules: [custom_content, star]
# Sample names are the samplesheet's own, and only the log's ending is to be cut from them.
fn_clean_exts: [".Log.final.out"]
fn_clean_trim: []
custom_content:
  order: [fateflow_notes, fateflow_counting, fateflow_cells, fateflow_ranks, fateflow_unspliced]
