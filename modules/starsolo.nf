include { gigabytesOf ; imageOf } from './platform'
include { asArguments ; laneArguments ; quote } from './shell'

process STARSOLO {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_high'
    label 'per_sample'
    container { imageOf('pipeline', task.ext) }
    ext gigabytes: { 8 + 1.2 * gigabytesOf(index) + 0.6 * gigabytesOf(reads_1 + reads_2) }, disk_gigabytes: { gigabytesOf(index) + 3 * gigabytesOf(reads_1 + reads_2) }, hours: { 2 + 1.5 * gigabytesOf(reads_1 + reads_2) / task.cpus }

    input:
    tuple val(meta), path(reads_1, stageAs: 'R1_?/*', arity: '1..*'), path(reads_2, stageAs: 'R2_?/*', arity: '1..*'), path(inspection)
    path index, stageAs: 'index/*'
    val version

    output:
    tuple val(meta), path('starsolo/*/counts.h5ad'), emit: counts, optional: true
    tuple val(meta), path('starsolo/*/summary.json'), emit: summary, optional: true
    tuple val(meta), path('starsolo/*/Log.final.out'), emit: star_log, optional: true
    tuple val(meta), path('refusal.txt'), emit: refusal, optional: true

    script:
    """
    fateflow count --sample ${quote(meta.id)} ${laneArguments(reads_1, reads_2)} \\
        --inspection ${quote(inspection)} --index ${quote(index)} \\
        --threads ${task.cpus} --out starsolo/${quote(meta.id)} --refusal refusal.txt ${asArguments([star_args: task.ext.args])}
    """

    stub:
    """
    mkdir -p starsolo/${quote(meta.id)}
    cd starsolo/${quote(meta.id)}
    touch counts.h5ad Log.final.out
    echo '{}' > summary.json
    """
}
