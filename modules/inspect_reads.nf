include { gigabytesOf ; imageOf } from './platform'
include { laneArguments ; quote ; quoteAll } from './shell'

process INSPECT_READS {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_low'
    label 'per_sample'
    container { imageOf('pipeline', task.ext) }
    ext disk_gigabytes: { gigabytesOf(reads_1 + reads_2) }, hours: { 1 + gigabytesOf(reads_1 + reads_2) / 20 }

    input:
    tuple val(meta), path(reads_1, stageAs: 'R1_?/*', arity: '1..*'), path(reads_2, stageAs: 'R2_?/*', arity: '1..*'), val(protocol)
    path whitelists, stageAs: 'whitelist?/*', arity: '0..*'
    val version

    output:
    tuple val(meta), path('inspection'), emit: inspection, optional: true
    tuple val(meta), path('refusal.txt'), emit: refusal, optional: true

    script:
    """
    fateflow inspect-reads --sample ${quote(meta.id)} --protocol ${quote(protocol)} \\
        ${laneArguments(reads_1, reads_2)} ${quoteAll(whitelists, '--whitelist ')} \\
        --threads ${task.cpus} --out inspection --refusal refusal.txt
    """

    stub:
    """
    mkdir inspection
    """
}
