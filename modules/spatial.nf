include { gigabytesOf ; imageOf } from './platform'
include { linkCommands ; mirrorCommands ; quote ; quoteAll ; serviceCommand } from './shell'

process SPATIAL {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_medium'
    label 'process_gpu'
    container { imageOf('spatial', task.ext) }
    ext gigabytes: { 8 + 16 * gigabytesOf(slides) }, hours: { 4 + 40 * gigabytesOf(slides) }

    input:
    tuple val(meta), path(signatures, stageAs: 'fit/*'), val(names), val(layout), path(slides, stageAs: 'file?/*', arity: '0..*')
    val arguments
    val version

    output:
    tuple val(meta), path("spatial/${meta.folder}summary.json"), emit: summary
    tuple val(meta), path("spatial/${meta.folder}*"), emit: results

    script:
    """
    ${linkCommands(layout, slides)}
    ${mirrorCommands(task.ext.mirror, 'spatial', meta.id)}
    ${serviceCommand('spatial', task.ext, task.cpus)} fit ${quoteAll(layout[0])} ${quoteAll(names, '--name=')} ${arguments} \\
        --out spatial/${quote(meta.folder)} ${task.ext.args ?: ''}
    """

    stub:
    """
    mkdir -p spatial/${quote(meta.folder)}
    cd spatial/${quote(meta.folder)}
    touch abundance.csv spatial.h5ad
    echo '{}' > summary.json
    """
}
