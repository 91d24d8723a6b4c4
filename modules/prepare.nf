include { gigabytesOf ; imageOf } from './platform'
include { linkCommands ; quote ; quoteAll } from './shell'

process PREPARE {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_medium'
    container { imageOf('pipeline', task.ext) }
    ext gigabytes: { 4 + 14 * gigabytesOf(counts) + gigabytesOf(annotations) }, hours: { 1 + gigabytesOf(counts) / 2 }

    input:
    tuple val(meta), val(layout), path(counts, stageAs: 'file?/*', arity: '0..*')
    path annotations, stageAs: 'annotations/*', arity: '0..*'
    val arguments
    val version

    output:
    tuple val(meta), path("prepare/${meta.folder}counts.h5ad"), emit: counts
    tuple val(meta), path("prepare/${meta.folder}summary.json"), emit: summary
    tuple val(meta), path("prepare/${meta.folder}*"), emit: results

    script:
    """
    ${linkCommands(layout, counts)}
    fateflow prepare ${quoteAll(layout[0])} ${quoteAll(annotations, '--annotations ')} ${arguments} \\
        --threads ${task.cpus} --out prepare/${quote(meta.folder)} ${task.ext.args ?: ''}
    """

    stub:
    """
    mkdir -p prepare/${quote(meta.folder)}
    cd prepare/${quote(meta.folder)}
    touch counts.h5ad
    echo '{}' > summary.json
    """
}
