include { gigabytesOf ; imageOf } from './platform'
include { quote ; serviceCommand } from './shell'

process DOWNSTREAM {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_low'
    container { imageOf('downstream', task.ext) }
    ext gigabytes: { 4 + gigabytesOf(fit) / 2 }, hours: { 1 + gigabytesOf(fit) / 10 }, disk_gigabytes: { 4 * gigabytesOf(fit) }

    input:
    tuple val(meta), path(fit, stageAs: 'fit/*')
    tuple val(flags), path(gene_files, stageAs: 'genes?/*', arity: '0..*')
    val arguments
    val version

    output:
    tuple val(meta), path("downstream/${meta.folder}summary.json"), emit: summary
    tuple val(meta), path("downstream/${meta.folder}*"), emit: results

    script:
    def files = [flags, gene_files].transpose().collect { flag, path -> "${flag} ${quote(path)}" }.join(' ')
    """
    ${serviceCommand('downstream', task.ext, task.cpus)} fit ${files} ${arguments} \\
        --out downstream/${quote(meta.folder)} ${task.ext.args ?: ''}
    """

    stub:
    """
    mkdir -p downstream/${quote(meta.folder)}
    cd downstream/${quote(meta.folder)}
    touch analysis.h5ad
    echo '{}' > summary.json
    """
}
