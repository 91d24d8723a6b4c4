include { gigabytesOf ; imageOf } from './platform'
include { quote ; serviceCommand } from './shell'

process PROJECT {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_medium'
    container { imageOf('fit', task.ext) }
    ext gigabytes: { 4 + gigabytesOf(counts) / 4 + gigabytesOf(reference) / 2 }, hours: { 1 + gigabytesOf(counts) / 4 }, disk_gigabytes: { 4 * gigabytesOf(counts) }

    input:
    tuple val(meta), path(counts)
    path reference, stageAs: 'reference/*', arity: '1..*'
    val arguments
    val version

    output:
    tuple val(meta), path("project/${meta.folder}summary.json"), emit: summary
    tuple val(meta), path("project/${meta.folder}*"), emit: results

    script:
    """
    ${serviceCommand('project', task.ext, task.cpus)} reference ${quote(counts)} ${arguments} \\
        --out project/${quote(meta.folder)} ${task.ext.args ?: ''}
    """

    stub:
    """
    mkdir -p project/${quote(meta.folder)}
    cd project/${quote(meta.folder)}
    touch velocity.h5ad posterior.h5 signatures.h5ad
    echo '{}' > summary.json
    """
}
