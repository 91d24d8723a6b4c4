include { imageOf } from './platform'

// Ends the run as a failed task. Unlike error(), that lets Nextflow finish publishing the other samples' results.
process STOP {
    label 'fateflow'
    label 'process_single'
    container { imageOf('pipeline', task.ext) }

    input:
    stdin

    script:
    """
    cat >&2
    exit 2
    """

    stub:
    """
    cat >&2
    exit 2
    """
}
