include { CHECK_SLIDES } from '../modules/check_slides'
include { asArguments } from '../modules/shell'
include { SPATIAL } from '../modules/spatial'
include { listedPath } from './inputs'
include { optionsOf } from './parameters'
include { logWarnings ; readJson } from './reporting'
include { stagedInputs } from './staging'

// It needs no fit, so a wrong sheet stops the run at its start.
workflow FIND_SLIDES {
    take:
    sheet // path
    ch_versions // value: [step: [tool: version]]

    main:
    CHECK_SLIDES(sheet, ch_versions.map { versions -> versions['check-slides'] })
    slides = CHECK_SLIDES.out.summary.map { summary ->
        try {
            return readJson(summary).slides.collect { row -> row + [path: listedPath(row.path, sheet, "${sheet.name}, line ${row.line}")] }
        }
        catch (Exception wrapped) {
            // Within an operator, Nextflow shows a function's error only as 'Unexpected error'.
            error(org.codehaus.groovy.runtime.StackTraceUtils.extractRootCause(wrapped).message)
        }
    }

    emit:
    slides // value: [[slide:, path:, group:]]
}

workflow MAP_MODULES {
    take:
    ch_fits // [[id:, folder: '' or 'name/'], [the fit's files]]
    ch_slides // value: [[slide:, path:, group: '' for every fit]]
    options // the resolved parameters
    ch_versions // value: [step: [tool: version]]

    main:
    def ch_listed = ch_slides.map { rows -> [rows] }
    def ch_tasks = ch_fits
        .combine(ch_listed)
        .map { meta, fit, rows ->
            def own = rows.findAll { row -> row.group in ['', meta.id] }
            [meta, fit.find { path -> path.name == 'signatures.h5ad' }, own*.slide] + stagedInputs(own*.path)
        }
    SPATIAL(ch_tasks.filter { row -> row[2] }, asArguments(optionsOf('spatial', options)), ch_versions.map { versions -> versions.spatial })
    SPATIAL.out.summary.subscribe { meta, summary -> logWarnings(meta.folder ? "Group '${meta.id}': " : '', summary) }
    ch_fits.map { meta, _fit -> meta.id }.collect().map { groups -> [groups] }.combine(ch_listed).subscribe { groups, rows -> warnOfUnknownGroups(rows, groups) }
    maps = SPATIAL.out.results.mix(ch_tasks.filter { row -> !row[2] }.map { row -> [row[0], []] })

    emit:
    maps // [meta, [the files, or none for a group with no slide]]
}

def warnOfUnknownGroups(rows, groups) {
    rows
        .findAll { row -> row.group && !(row.group in groups) }
        .each { row -> log.warn("The slide '${row.slide}' was not mapped: no fit is of its group '${row.group}' (found: ${groups.sort(false).join(', ')}).") }
}
