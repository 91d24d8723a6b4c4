include { imageOf } from './platform'
include { quote } from './shell'

process CHECK_SLIDES {
    label 'fateflow'
    label 'process_single'
    container { imageOf('spatial', task.ext) }

    input:
    path sheet, stageAs: 'input/*'
    val version

    output:
    path 'summary.json', emit: summary

    script:
    """
    fateflow check-slides ${quote(sheet)} --out .
    """

    // The real command: a stub run has to know the slides too.
    stub:
    """
    fateflow check-slides ${quote(sheet)} --out .
    """
}
