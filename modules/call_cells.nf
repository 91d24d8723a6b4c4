include { gigabytesOf ; imageOf } from './platform'
include { quote } from './shell'

process CALL_CELLS {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_low'
    label 'per_sample'
    container { imageOf('pipeline', task.ext) }
    ext gigabytes: { 4 + 10 * gigabytesOf(counts) }, hours: { 1 + gigabytesOf(counts) / 2 }

    input:
    tuple val(meta), path(counts), val(arguments)
    val version

    output:
    tuple val(meta), path('cells/*/cells.h5ad'), emit: cells, optional: true
    tuple val(meta), path('cells/*/summary.json'), emit: summary, optional: true
    tuple val(meta), path('refusal.txt'), emit: refusal, optional: true

    script:
    """
    fateflow call-cells ${quote(counts)} --sample ${quote(meta.id)} --skip-cellbender ${arguments} \\
        --threads ${task.cpus} --out cells/${quote(meta.id)} --refusal refusal.txt
    """

    stub:
    """
    mkdir -p cells/${quote(meta.id)}
    cd cells/${quote(meta.id)}
    touch cells.h5ad
    echo '{}' > summary.json
    """
}
