include { imageOf } from './platform'

// Nextflow cannot see installed code, so this runs every time, and each task takes its own step's line as `version`.
process VERSIONS {
    label 'fateflow'
    label 'process_single'
    container { imageOf('pipeline', task.ext) }
    cache false

    input:
    val steps
    val served // the steps that go to a server

    output:
    stdout emit: json

    script:
    """
    fateflow versions ${steps.join(' ')} ${served.collect { step -> "--served ${step}" }.join(' ')}
    """

    stub:
    """
    echo '${groovy.json.JsonOutput.toJson(steps.collectEntries { step -> [step, [fateflow: 'stub']] })}'
    """
}
