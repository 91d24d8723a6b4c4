include { gigabytesOf ; imageOf } from './platform'
include { asArguments ; quote } from './shell'

process STAR_INDEX {
    label 'fateflow'
    label 'process_high'
    container { imageOf('pipeline', task.ext) }
    ext gigabytes: { 8 + (fasta.name.endsWith('.gz') ? 48 : 13) * gigabytesOf(fasta) }, hours: { 1 + (fasta.name.endsWith('.gz') ? 32 : 10) * gigabytesOf(fasta) / task.cpus }

    input:
    tuple path(fasta, stageAs: 'fasta/*'), path(gtf, stageAs: 'gtf/*')
    val version

    output:
    path 'star_index', emit: index

    script:
    """
    fateflow index ${quote(fasta)} ${quote(gtf)} --threads ${task.cpus} --out star_index \\
        ${asArguments([memory_gb: task.memory?.toGiga() ?: null, star_args: task.ext.args])}
    """

    stub:
    """
    mkdir star_index
    """
}
