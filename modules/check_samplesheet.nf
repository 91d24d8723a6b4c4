include { imageOf } from './platform'
include { quote } from './shell'

process CHECK_SAMPLESHEET {
    label 'fateflow'
    label 'process_single'
    container { imageOf('pipeline', task.ext) }

    input:
    path samplesheet, stageAs: 'input/*'
    val protocol
    val version

    output:
    path 'summary.json', emit: summary

    script:
    """
    fateflow check-samplesheet ${quote(samplesheet)} --protocol ${quote(protocol)} --out .
    """

    // The real command, since the rest of a stub run needs to know the samples.
    stub:
    """
    fateflow check-samplesheet ${quote(samplesheet)} --protocol ${quote(protocol)} --out .
    """
}
