include { imageOf } from './platform'
include { quote } from './shell'

process REPORT {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_single'
    container { imageOf('pipeline', task.ext) }

    input:
    tuple val(meta), val(steps), path(results, stageAs: 'file?/*', arity: '1..*')
    val title
    val version

    output:
    tuple val(meta), path("${meta.folder ? 'reports/' : ''}${meta.folder}report.html"), emit: page

    script:
    // Steps use the same file names, so each gets its folder back.
    def links = [steps, results].transpose().collect { step, path -> "ln -s ../../${quote(path)} steps/${step}" }
    """
    mkdir -p ${steps.toUnique().collect { step -> "steps/${step}" }.join(' ')}
    ${links.join('; ')}
    exec fateflow report steps --title=${quote(meta.folder ? "${title}: ${meta.id}" : title)} \\
        --out ${quote(meta.folder ? "reports/${meta.folder}" : '.')}
    """

    stub:
    def folder = meta.folder ? "reports/${meta.folder}" : '.'
    """
    mkdir -p ${quote(folder)}
    touch ${quote(folder)}/report.html
    """
}
