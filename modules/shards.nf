// The fit of an atlas in three parts. Together they give the numbers that FIT does.

include { gigabytesOf ; imageOf } from './platform'
include { mirrorCommands ; quote ; quoteAll ; serviceCommand } from './shell'

process TRAIN {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_medium'
    label 'process_gpu'
    container { imageOf('fit', task.ext) }
    ext gigabytes: { 4 + gigabytesOf(counts) / 4 }, hours: { 1 + gigabytesOf(counts) / 10 }, disk_gigabytes: { gigabytesOf(counts) }

    input:
    tuple val(meta), path(counts)
    val arguments
    val version

    output:
    tuple val(meta), path('trained/posterior.h5'), emit: posterior

    script:
    """
    ${mirrorCommands(task.ext.mirror, 'train', meta.id)}
    ${serviceCommand('fit', task.ext, task.cpus)} ${quote(counts)} ${arguments} --train-only --out trained ${task.ext.args ?: ''}
    """

    stub:
    """
    mkdir trained
    touch trained/posterior.h5
    """
}

process PLACE {
    tag "${meta.id} ${shard}/${shards}"
    label 'fateflow'
    label 'process_medium'
    container { imageOf('fit', task.ext) }
    ext gigabytes: { 4 + gigabytesOf(counts) / 10 }, hours: { 1 + gigabytesOf(counts) / 100 + gigabytesOf(counts) / 4 / shards }, disk_gigabytes: { 2 * gigabytesOf(counts) }

    input:
    tuple val(meta), path(counts), path(posterior), val(shard), val(shards)
    val version

    output:
    tuple val(meta), val(shard), val(shards), path('shard/placed.h5'), emit: placed

    script:
    """
    ${serviceCommand('place', task.ext, task.cpus)} ${quote(posterior)} ${quote(counts)} --shard ${shard} --shards ${shards} --out shard
    """

    stub:
    """
    mkdir shard
    touch shard/placed.h5
    """
}

process GATHER {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_medium'
    container { imageOf('fit', task.ext) }
    ext gigabytes: { 4 + gigabytesOf(counts) / 4 }, hours: { 1 + gigabytesOf(counts) / 10 }, disk_gigabytes: { 4 * gigabytesOf(counts) }

    input:
    tuple val(meta), path(counts), path(posterior), path(placed, stageAs: 'shard?/*', arity: '1..*')
    val version

    output:
    tuple val(meta), path("fit/${meta.folder}summary.json"), emit: summary
    tuple val(meta), path("fit/${meta.folder}*"), emit: results

    script:
    """
    ${serviceCommand('fit', task.ext, task.cpus)} ${quote(counts)} --posterior ${quote(posterior)} ${quoteAll(placed, '--placed ')} \\
        --out fit/${quote(meta.folder)}
    """

    stub:
    """
    mkdir -p fit/${quote(meta.folder)}
    cd fit/${quote(meta.folder)}
    touch velocity.h5ad posterior.h5 signatures.h5ad
    echo '{}' > summary.json
    """
}
