include { gigabytesOf ; imageOf } from './platform'
include { mirrorCommands ; quote ; serviceCommand } from './shell'

process FIT {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_medium'
    label 'process_gpu'
    container { imageOf('fit', task.ext) }
    ext gigabytes: { 4 + gigabytesOf(counts) / 4 }, hours: { 1 + gigabytesOf(counts) / 4 }, disk_gigabytes: { 4 * gigabytesOf(counts) }

    input:
    tuple val(meta), path(counts)
    val arguments
    val version

    output:
    tuple val(meta), path("fit/${meta.folder}summary.json"), emit: summary
    tuple val(meta), path("fit/${meta.folder}*"), emit: results

    script:
    """
    ${mirrorCommands(task.ext.mirror, 'fit', meta.id)}
    ${serviceCommand('fit', task.ext, task.cpus)} ${quote(counts)} ${arguments} --out fit/${quote(meta.folder)} ${task.ext.args ?: ''}
    """

    stub:
    """
    mkdir -p fit/${quote(meta.folder)}
    cd fit/${quote(meta.folder)}
    touch velocity.h5ad posterior.h5 signatures.h5ad
    echo '{}' > summary.json
    """
}
