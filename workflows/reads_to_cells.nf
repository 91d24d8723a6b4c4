include { CALL_CELLS } from '../modules/call_cells'
include { CELLBENDER } from '../modules/cellbender'
include { LABEL as LABEL_CELLS ; LABEL as LABEL_COUNTS } from '../modules/label'
include { MULTIQC } from '../modules/multiqc'
include { asArguments } from '../modules/shell'
include { STOP } from '../modules/stop'
include { COUNT_READS } from './count_reads'
include { optionalPath } from './inputs'
include { optionsOf } from './parameters'
include { executorName } from './platform'
include { cellbenderCostWarning ; logWarnings ; versionsYaml } from './reporting'

// Every sample goes as far as it can. If one fell out, the run then stops, unless it may go on without.
workflow READS_TO_CELLS {
    take:
    ch_input // value: see COUNT_READS
    options // the resolved parameters
    ch_versions // value: [step: [tool: version]]

    main:
    def multiqc_configs = [moduleDir.normalize().resolveSibling('assets/multiqc_config.yml')] + optionalPath(options.multiqc_config, '--multiqc_config')
    def counted = COUNT_READS(ch_input, options, ch_versions)
    def ch_metadata = counted.samples.map { meta, sample -> [meta, groovy.json.JsonOutput.toJson(sample.metadata)] }
    def ch_label_version = ch_versions.map { versions -> versions.label }
    def ch_finished = LABEL_COUNTS(counted.counts.join(ch_metadata), ch_label_version).h5ad
    def ch_summaries = counted.summaries
    def ch_refusals = counted.refusals

    if (options.stop_after != 'counts') {
        def shared = options.skip_cellbender ? [:] : optionsOf('call-cells', options)
        def ch_droplets = counted.counts.join(counted.samples).map { meta, counts, sample ->
            [meta, counts, asArguments(shared + [expected_cells: sample.expected_cells ?: options.expected_cells])]
        }
        def called = null
        if (options.skip_cellbender) {
            called = CALL_CELLS(ch_droplets, ch_versions.map { versions -> versions['call-cells'] })
        }
        else {
            def warning = cellbenderCostWarning(options, file('/dev/nvidiactl').exists(), executorName(), workflow.containerEngine)
            if (warning) {
                log.warn(warning)
            }
            called = CELLBENDER(ch_droplets, ch_versions.map { versions -> versions.cellbender })
        }
        ch_finished = LABEL_CELLS(called.cells.join(ch_metadata), ch_label_version).h5ad
        ch_summaries = ch_summaries.mix(called.summary)
        ch_refusals = ch_refusals.mix(called.refusal)
    }
    ch_summaries.subscribe { meta, summary -> logWarnings("Sample '${meta.id}': ", summary) }
    ch_refusals.subscribe { _meta, refusal -> log.warn(refusal.getText('UTF-8').trim()) }

    def ch_report = channel.empty()
    if (!options.skip_multiqc) {
        ch_report = MULTIQC(
            bySample(counted.star_logs).map { rows -> [rows.collect { row -> row[0].id }, rows*.last()] },
            bySample(ch_summaries).map { rows -> rows*.last() },
            bySample(ch_refusals).map { rows -> rows*.last() },
            multiqc_configs,
            options.multiqc_title ?: '',
            ch_versions.map { versions -> versionsYaml(versions.findAll { step, _tools -> !(step in ['prepare', 'fit', 'downstream', 'uncertainty', 'report']) }) },
        ).report
    }

    def ch_outcome = bySample(counted.samples.join(ch_finished, remainder: true).join(ch_refusals, remainder: true))
        .map { rows -> outcome(rows, options.skip_failed_samples) }
    // The report and the counts are what the user needs to see what went wrong, so the stop waits for them.
    def ch_written = ch_report.mix(LABEL_COUNTS.out.h5ad).count()
    STOP(ch_outcome.combine(ch_written).flatMap { result, _written -> result.failure ? [result.failure] : [] })
    cells = ch_outcome.flatMap { result -> result.groups }

    emit:
    cells // [meta, [h5ad of a sample's cells]] for each group
}

// All of a channel's [meta, ...] rows as one list, in an order that -resume will see again.
def bySample(ch_rows) {
    return ch_rows.toList().map { rows -> rows.sort(false) { row -> row[0].id } }
}

// rows: [meta, sample, its result or null, its refusal or null]
def outcome(rows, may_skip) {
    def finished = rows.findAll { row -> row[2] != null }
    def failed = rows - finished
    if (failed && !(may_skip && finished)) {
        def reasons = failed.collect { meta, _sample, _result, refusal ->
            "fateflow: error: ${refusal?.getText('UTF-8')?.trim() ?: "Sample '${meta.id}': a task failed. See .nextflow.log."}"
        }
        def advice = finished ? ['The other samples are done. Fix this and add -resume, or go on without it: -resume --skip_failed_samples.'] : []
        return [failure: (reasons + advice).join('\n') + '\n', groups: []]
    }
    if (failed) {
        log.warn("Going on without ${failed.collect { row -> row[0].id }.join(', ')}.")
    }
    def groups = finished.groupBy { row -> row[1].group }
    return [groups: groups.collect { group, members -> [[id: group ?: 'all', folder: group ? "${group}/".toString() : ''], members.collect { row -> row[2] }] }]
}
