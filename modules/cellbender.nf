include { gigabytesOf ; imageOf } from './platform'
include { asArguments ; mirrorCommands ; quote } from './shell'

process CELLBENDER {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_medium'
    label 'process_long'
    label 'process_gpu'
    label 'per_sample'
    container { imageOf('pipeline', task.ext) }
    ext gigabytes: { 12 + 40 * gigabytesOf(counts) }, hours: { task.ext.gpu ? 4 : 20 }

    input:
    tuple val(meta), path(counts), val(arguments)
    val version

    output:
    tuple val(meta), path('cells/*/cells.h5ad'), emit: cells, optional: true
    tuple val(meta), path('cells/*/summary.json'), emit: summary, optional: true
    tuple val(meta), path('cells/*/cellbender*'), emit: diagnostics, optional: true
    tuple val(meta), path('refusal.txt'), emit: refusal, optional: true

    script:
    """
    ${mirrorCommands(task.ext.mirror, 'cellbender', meta.id)}
    fateflow call-cells ${quote(counts)} --sample ${quote(meta.id)} ${arguments} \\
        --threads ${task.cpus} --out cells/${quote(meta.id)} --refusal refusal.txt ${asArguments([cellbender_args: task.ext.args, checkpoints: task.ext.checkpoints])}
    """

    stub:
    """
    mkdir -p cells/${quote(meta.id)}
    cd cells/${quote(meta.id)}
    touch cells.h5ad cellbender.log
    echo '{}' > summary.json
    """
}
