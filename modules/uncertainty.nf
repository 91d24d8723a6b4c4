include { gigabytesOf ; imageOf } from './platform'
include { quote ; quoteAll ; serviceCommand } from './shell'

process UNCERTAINTY {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_low'
    container { imageOf('uncertainty', task.ext) }
    // Prepared counts, which come with a fit, are not compressed. A table may be.
    ext gigabytes: { velocity ? 3 + gigabytesOf(expression) / 2 : 4 + 12 * gigabytesOf(expression) }, hours: { 1 + (velocity ? 0.25 : 4) * gigabytesOf(expression) }, disk_gigabytes: { 2 * gigabytesOf(expression) + gigabytesOf(velocity) }

    input:
    tuple val(meta), path(expression, stageAs: 'input/*'), path(velocity, stageAs: 'fit/*', arity: '0..*')
    path string_links, stageAs: 'links/*', arity: '0..*'
    path string_info, stageAs: 'info/*', arity: '0..*'
    val arguments
    val version

    output:
    tuple val(meta), path("uncertainty/${meta.folder}summary.json"), emit: summary
    tuple val(meta), path("uncertainty/${meta.folder}*"), emit: results

    script:
    """
    ${serviceCommand('uncertainty', task.ext, task.cpus)} ${quote(expression)} ${velocity ? '--velocity fit' : ''} ${arguments} \\
        ${quoteAll(string_links, '--string-links ')} ${quoteAll(string_info, '--string-info ')} \\
        --out uncertainty/${quote(meta.folder)} ${task.ext.args ?: ''}
    """

    stub:
    """
    mkdir -p uncertainty/${quote(meta.folder)}
    cd uncertainty/${quote(meta.folder)}
    touch cells.csv
    echo '{}' > summary.json
    """
}
