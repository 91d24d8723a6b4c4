#!/usr/bin/env nextflow

//  FASTQ -> STARsolo -> CellBender -> prepare -> fit -> downstream -> report
//            counts (h5ad, loom, ...) ---^        +-> uncertainty <- expression table
//                                               +-> spatial <- slides

include { SIMULATE } from './modules/simulate'
include { VERSIONS } from './modules/versions'
include { ANALYSE_FITS } from './workflows/analyse_fits'
include { COUNTS_TO_VELOCITY } from './workflows/counts_to_velocity'
include { countPaths ; existingPath ; geneFiles ; whitelistFiles } from './workflows/inputs'
include { FIND_SLIDES ; MAP_MODULES } from './workflows/map_modules'
include { MEASURE_UNCERTAINTY } from './workflows/measure_uncertainty'
include { claimOutdir } from './workflows/outdir'
include { helpText ; resolveParameters ; withoutSiteParameters } from './workflows/parameters'
include { preparePlatform ; servedSteps } from './workflows/platform'
include { READS_TO_CELLS } from './workflows/reads_to_cells'
include { versionsYaml ; writeRunInfo } from './workflows/reporting'
include { WRITE_REPORTS } from './workflows/write_reports'

workflow {
    if (params.help.toString() != 'false') {
        log.info(helpText())
    }
    else {
        FATEFLOW(resolveParameters(withoutSiteParameters(params)))
    }
}

workflow FATEFLOW {
    take:
    options // the resolved parameters

    main:
    def ch_gene_files = channel.value(geneFiles(options))
    def ch_versions = VERSIONS(stepsToRun(options), servedSteps(options)).json.map { json -> new groovy.json.JsonSlurper().parseText(json) }

    def ch_slides = options.slides ? FIND_SLIDES(existingPath(options.slides, '--slides'), ch_versions) : null
    def ch_counts = null
    def ch_results = channel.empty()
    fits = channel.empty()
    reports = channel.empty()
    if (options.table) {
        ch_results = MEASURE_UNCERTAINTY(channel.of([[id: 'all', folder: ''], existingPath(options.table, '--table'), []]), options, ch_versions)
    }
    else if (options.counts) {
        ch_counts = channel.of([[id: 'all', folder: ''], countPaths(options.counts)])
    }
    else if (options.simulate) {
        SIMULATE(ch_versions.map { versions -> versions.simulate })
        ch_gene_files = SIMULATE.out.run.map { folder -> geneFiles(options) + simulatedGeneFiles(folder).findAll { role, _paths -> !options[role] } }
        ch_slides = options.slides ? ch_slides : SIMULATE.out.run.map { folder -> [[slide: 'simulated', path: folder.resolve('slide'), group: '']] }
        ch_counts = READS_TO_CELLS(SIMULATE.out.run.map { folder -> simulatedInput(folder) }, options, ch_versions)
    }
    else {
        ch_counts = READS_TO_CELLS(channel.value(givenInput(options)), options, ch_versions)
    }
    if ('prepare' in stepsToRun(options)) {
        COUNTS_TO_VELOCITY(ch_counts, options, ch_versions)
        fits = COUNTS_TO_VELOCITY.out.fits
        ch_results = COUNTS_TO_VELOCITY.out.preparations.join(fits)
        if ('downstream' in stepsToRun(options)) {
            ch_results = ch_results.join(ANALYSE_FITS(fits, ch_gene_files, options, ch_versions))
        }
        if ('uncertainty' in stepsToRun(options)) {
            ch_results = ch_results.join(MEASURE_UNCERTAINTY(COUNTS_TO_VELOCITY.out.prepared.join(fits), options, ch_versions))
        }
        if ('spatial' in stepsToRun(options)) {
            ch_results = ch_results.join(MAP_MODULES(fits, ch_slides, options, ch_versions))
        }
    }
    if ('report' in stepsToRun(options)) {
        reports = WRITE_REPORTS(ch_results, options, ch_versions)
    }

    preparePlatform(options)
    claimOutdir(options, stepsToPublish(options))
    writeRunInfo(options, "params_${options.trace_report_suffix ?: workflow.runName}.json", groovy.json.JsonOutput.prettyPrint(groovy.json.JsonOutput.toJson(options)))
    ch_versions.subscribe { versions -> writeRunInfo(options, 'software_versions.yml', versionsYaml(versions)) }

    emit:
    fits // [meta, [the fit's files]] for each group
    reports // [meta, report.html]
}

// Only these need their tools installed.
def stepsToRun(options) {
    if (options.table) {
        return ['uncertainty', 'report']
    }
    def calling = options.stop_after == 'counts' ? [] : [options.skip_cellbender ? 'call-cells' : 'cellbender']
    def reads = ['check-samplesheet', 'inspect-reads', 'index', 'count', 'label'] + calling + (options.skip_multiqc ? [] : ['multiqc'])
    def mapping = options.slides ? ['check-slides', 'spatial'] : options.simulate ? ['spatial'] : []
    def later = ['prepare', 'fit', 'downstream'] + (options.skip_uncertainty ? [] : ['uncertainty']) + mapping + ['report']
    def velocity = options.stop_after ? later.take(later.indexOf(options.stop_after) + 1) : later
    return (options.simulate ? ['simulate'] : []) + (options.counts ? [] : reads) + velocity
}

def stepsToPublish(options) {
    def saves_index = options.save_reference && (options.simulate || !options.star_index)
    def writers = [cellbender: 'call-cells', fit: options.reference_fit ? 'project' : 'fit']
    return stepsToRun(options).collect { step -> writers[step] ?: step }.findAll { step -> step != 'index' || saves_index } + ['versions']
}

def givenInput(options) {
    def reference = options.star_index ? [index: 'star_index'] : [fasta: 'fasta', gtf: 'gtf']
    def paths = ([samplesheet: 'input'] + reference).collectEntries { role, name -> [role, existingPath(options[name], "--${name}")] }
    return paths + [whitelists: whitelistFiles(options.barcode_whitelist)]
}

def simulatedInput(folder) {
    def paths = [samplesheet: 'samplesheet.csv', fasta: 'genome.fa', gtf: 'genes.gtf'].collectEntries { role, name -> [role, folder.resolve(name)] }
    return paths + [whitelists: folder.resolve('whitelists').listFiles()?.toList()?.sort() ?: []]
}

def simulatedGeneFiles(folder) {
    def names = [tfs: 'tfs.txt', gene_sets: 'gene_sets.gmt', risk_genes: 'risk_genes.txt', motifs: 'motifs.jaspar', fasta: 'genome.fa', gtf: 'genes.gtf']
    return names.collectEntries { role, name -> [role, [folder.resolve(name)]] }
}
