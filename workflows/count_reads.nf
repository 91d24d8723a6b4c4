include { CHECK_SAMPLESHEET } from '../modules/check_samplesheet'
include { INSPECT_READS } from '../modules/inspect_reads'
include { STAR_INDEX } from '../modules/star_index'
include { STARSOLO } from '../modules/starsolo'
include { checkIndex ; readPaths } from './inputs'
include { logWarnings ; readJson } from './reporting'

// A sample with bad reads leaves by `refusals`, and the others go on.
workflow COUNT_READS {
    take:
    ch_input // value: [samplesheet:, whitelists: [path], and index: or else fasta: and gtf:]
    options // the resolved parameters
    ch_versions // value: [step: [tool: version]]

    main:
    def ch_sheet = ch_input.map { input -> input.samplesheet }
    CHECK_SAMPLESHEET(ch_sheet, options.protocol, ch_versions.map { versions -> versions['check-samplesheet'] })
    samples = CHECK_SAMPLESHEET.out.summary
        .combine(ch_input)
        .flatMap { summary, input ->
            logWarnings('', summary)
            try {
                def rows = readJson(summary).samples.collect { sample -> [[id: sample.name], sample + [reads: readPaths(sample, input.samplesheet)]] }
                if (input.index != null) {
                    checkIndex(input.index)
                }
                return rows
            }
            catch (Exception wrapped) {
                // Within an operator, Nextflow shows a function's error only as 'Unexpected error'.
                error(org.codehaus.groovy.runtime.StackTraceUtils.extractRootCause(wrapped).message)
            }
        }

    INSPECT_READS(
        samples.map { meta, sample -> [meta] + sample.reads + [sample.protocol] },
        ch_input.map { input -> input.whitelists },
        ch_versions.map { versions -> versions['inspect-reads'] },
    )

    // An index takes an hour to build, so it waits until some sample has passed.
    def ch_reference = INSPECT_READS.out.inspection.first().combine(ch_input).map { _meta, _inspection, input -> input }
    STAR_INDEX(
        ch_reference.filter { input -> !input.index }.map { input -> [input.fasta, input.gtf] },
        ch_versions.map { versions -> versions.index },
    )
    STAR_INDEX.out.index.map { index -> index.resolve('summary.json') }.filter { summary -> summary.exists() }.subscribe { summary -> logWarnings('', summary) }
    def ch_index = ch_reference.filter { input -> input.index != null }.map { input -> input.index }.mix(STAR_INDEX.out.index).first()

    STARSOLO(
        samples.join(INSPECT_READS.out.inspection).map { meta, sample, inspection -> [meta] + sample.reads + [inspection] },
        ch_index,
        ch_versions.map { versions -> versions.count },
    )

    counts = STARSOLO.out.counts
    star_logs = STARSOLO.out.star_log
    summaries = STARSOLO.out.summary
    refusals = INSPECT_READS.out.refusal.mix(STARSOLO.out.refusal)

    // Bare names, since the strict parser of 25.04 loses an output that is assigned here.
    emit:
    samples // [meta, the sample's entry in the checked samplesheet]
    counts // [meta, h5ad]
    star_logs // [meta, log]
    summaries // [meta, json]
    refusals // [meta, text file]
}
