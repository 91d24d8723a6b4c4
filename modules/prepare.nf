include { compressedGigabytesOf ; gigabytesOf ; imageOf } from './platform'
include { linkCommands ; quote ; quoteAll } from './shell'

def largestMatrixOf(counts) {
    return counts.findAll { path -> path.name =~ /\.mtx(\.gz)?$/ }.collect { path -> compressedGigabytesOf(path) }.max() ?: 0
}

process PREPARE {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_medium'
    container { imageOf('pipeline', task.ext) }
    // Counts are packed as they are read, but each Matrix Market file is first read whole.
    ext gigabytes: { 3 + 3.5 * compressedGigabytesOf(counts) + 10 * largestMatrixOf(counts) + gigabytesOf(annotations) }, hours: { 1 + compressedGigabytesOf(counts) / 2 }, disk_gigabytes: { gigabytesOf(counts) + 14 * compressedGigabytesOf(counts) }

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
    exec fateflow prepare ${quoteAll(layout[0])} ${quoteAll(annotations, '--annotations ')} ${arguments} \\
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
