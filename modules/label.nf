include { gigabytesOf ; imageOf } from './platform'
include { quote } from './shell'

process LABEL {
    tag "${meta.id}"
    label 'fateflow'
    label 'process_single'
    container { imageOf('pipeline', task.ext) }
    ext gigabytes: { 2 + 3 * gigabytesOf(h5ad) }

    input:
    tuple val(meta), path(h5ad, stageAs: 'input/*'), val(metadata_json)
    val version

    output:
    tuple val(meta), path('*.h5ad'), emit: h5ad

    script:
    """
    fateflow label ${quote(h5ad)} --metadata ${quote(metadata_json)} --out ${quote("${meta.id}.h5ad")}
    """

    stub:
    """
    touch ${quote("${meta.id}.h5ad")}
    """
}
