include { FIT } from '../modules/fit'
include { PREPARE } from '../modules/prepare'
include { PROJECT } from '../modules/project'
include { GATHER ; PLACE ; TRAIN } from '../modules/shards'
include { asArguments } from '../modules/shell'
include { optionalPath ; referenceFiles } from './inputs'
include { optionsOf } from './parameters'
include { executorName } from './platform'
include { logWarnings ; readJson } from './reporting'
include { stagedInputs } from './staging'

workflow COUNTS_TO_VELOCITY {
    take:
    ch_counts // [[id:, folder: '' or 'name/'], [file or folder of counts]] for each group that is fitted together
    options // the resolved parameters
    ch_versions // value: [step: [tool: version]]

    main:
    def ch_version = ch_versions.map { versions -> versions.fit }
    def arguments = asArguments(optionsOf('fit', options))
    PREPARE(
        ch_counts.map { meta, paths -> [meta] + stagedInputs(paths) },
        optionalPath(options.annotations, '--annotations'),
        asArguments(optionsOf('prepare', options)),
        ch_versions.map { versions -> versions.prepare },
    )
    def ch_prepared = PREPARE.out.counts.filter { _prepared -> options.stop_after != 'prepare' }
    def ch_summaries = null
    if (options.reference_fit) {
        PROJECT(ch_prepared, referenceFiles(options.reference_fit), asArguments(optionsOf('project', options)), ch_version)
        ch_summaries = PROJECT.out.summary
        fits = PROJECT.out.results
    }
    else {
        def ch_sized = ch_prepared.join(PREPARE.out.summary).map { meta, counts, summary -> [meta, counts, shardsFor(readJson(summary).cells, options)] }
        FIT(ch_sized.filter { row -> row[2] == 1 }.map { row -> row.take(2) }, arguments, ch_version)

        def ch_large = ch_sized.filter { row -> row[2] > 1 }
        TRAIN(ch_large.map { row -> row.take(2) }, arguments, ch_version)
        def ch_trained = ch_large.join(TRAIN.out.posterior)
        PLACE(ch_trained.flatMap { meta, counts, shards, posterior -> (1..shards).collect { shard -> [meta, counts, posterior, shard, shards] } }, ch_version)
        // A group with a failed shard is never complete, and so is not gathered.
        def ch_placed = PLACE.out.placed
            .map { meta, shard, shards, placed -> [groupKey(meta, shards), [shard, placed]] }
            .groupTuple()
            .map { key, rows -> [key.groupTarget, rows.sort(false) { row -> row[0] }*.last()] }
        GATHER(ch_trained.join(ch_placed).map { meta, counts, _shards, posterior, placed -> [meta, counts, posterior, placed] }, ch_version)
        ch_summaries = FIT.out.summary.mix(GATHER.out.summary)
        fits = FIT.out.results.mix(GATHER.out.results)
    }
    PREPARE.out.summary.mix(ch_summaries).subscribe { meta, summary -> logWarnings(meta.folder ? "Group '${meta.id}': " : '', summary) }
    prepared = PREPARE.out.counts
    preparations = PREPARE.out.results

    emit:
    prepared // [meta, h5ad]
    preparations // [meta, [prepare's files]]
    fits // [meta, [the fit's files]]
}

// Each shard pays for its own start, which is small beside a million cells. One machine gains nothing by shards.
def shardsFor(cells, options) {
    def is_spread = executorName() != 'local' && !options.fit_server
    return (options.shards ?: (is_spread && cells ? Math.max(1, cells.intdiv(1000000)) : 1)) as Integer
}
