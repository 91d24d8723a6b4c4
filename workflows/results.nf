// What lies where the pipeline puts its results, and who wrote it. A step's summary.json vouches for its files.

include { filesIn } from '../modules/platform'
include { readJson } from './reporting'

// [[name: its path within outdir, step:, sample: the sample or group that names it, owner: 'run', 'stub' or 'user']]
def resultsIn(outdir) {
    def patterns = readJson(moduleDir.normalize().resolveSibling('assets/result_files.json'))
    def folders = [count: 'starsolo', 'call-cells': 'cells'] + ['prepare', 'fit', 'project', 'downstream', 'uncertainty', 'spatial'].collectEntries { step -> [step, step] }
    def found = folders.collectMany { step, name ->
        def top = outdir.resolve(name)
        def own = step in ['count', 'call-cells'] ? [] : stepFiles(top, step, patterns[step])
        own + childrenOf(top).collectMany { inner -> stepFiles(inner, step, patterns[step]).collect { entry -> entry + [sample: inner.name] } }
    }
    found += wholeFolder(outdir.resolve('simulated'), 'simulate', patterns.simulate) + wholeFolder(outdir.resolve('reference/star_index'), 'index', patterns.index)
    found += labelledCopies(outdir.resolve('counts'), outdir.resolve('starsolo'), 'count') + labelledCopies(outdir.resolve('cells'), outdir.resolve('cells'), 'call-cells')
    found += pagesIn(outdir) + markedFile(outdir.resolve('pipeline_info/software_versions.yml'), 'versions', '\n  fateflow: "')
    // A file of the user's where a folder has to go.
    found += (folders.collect { step, name -> [step, name] } + [['count', 'counts'], ['multiqc', 'multiqc']])
        .findAll { _step, name -> outdir.resolve(name).isFile() }
        .collect { step, name -> [path: outdir.resolve(name), step: step, owner: 'user'] }
    return found.collect { entry -> [name: outdir.relativize(entry.path).toString(), step: entry.step, sample: entry.sample, owner: entry.owner] }
}

// A step's results are made from those of lower stages. 0 is outside that order.
def stageOf(step) {
    return [simulate: 1, count: 2, multiqc: 2, 'call-cells': 3, prepare: 4, fit: 5, project: 5, downstream: 6, uncertainty: 6, spatial: 6, report: 7][step] ?: 0
}

def stepFiles(folder, step, patterns) {
    def summary = summaryIn(folder)
    return childrenOf(folder)
        .findAll { path -> matches(path.name, patterns) || path.name in listed(summary, step) }
        .collect { path -> [path: path, step: step, owner: ownerOf(path, path.name, summary, step, patterns)] }
}

// Nextflow replaces such a folder with all that it holds.
def wholeFolder(folder, step, patterns) {
    def summary = summaryIn(folder)
    if (folder.isLink()) {
        return [[path: folder, step: step, owner: ownerOf(folder.resolve('summary.json'), 'summary.json', summary, step, patterns)]]
    }
    return (folder.exists() ? filesIn(folder) : [])
        .findAll { path -> path.name != '.DS_Store' }
        .collect { path -> [path: path, step: step, owner: ownerOf(path, folder.relativize(path).toString(), summary, step, patterns)] }
}

// SAMPLE.h5ad in `folder`, whose summary is in SAMPLE of `summaries`.
def labelledCopies(folder, summaries, step) {
    return childrenOf(folder).findAll { path -> path.name.endsWith('.h5ad') }.collect { path ->
        def owner = isOf(summaryIn(summaries.resolve(path.baseName)), step) ? 'run' : isPlaceholder(path) ? 'stub' : 'user'
        [path: path, step: step, sample: path.baseName, owner: owner]
    }
}

def pagesIn(outdir) {
    def policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-"
    def groups = childrenOf(outdir.resolve('reports')).collectMany { group -> markedFile(group.resolve('report.html'), 'report', policy).collect { entry -> entry + [sample: group.name] } }
    def multiqc = markedFile(outdir.resolve('multiqc/multiqc_report.html'), 'multiqc', 'id="fateflow_')
    def data = outdir.resolve('multiqc/multiqc_data')
    def tables = (data.isLink() ? [data] : data.exists() ? filesIn(data) : []).collect { path ->
        [path: path, step: 'multiqc', owner: multiqc.any { page -> page.owner == 'run' } ? 'run' : isPlaceholder(path) ? 'stub' : 'user']
    }
    return markedFile(outdir.resolve('report.html'), 'report', policy) + groups + multiqc + tables
}

// A file with no summary is known by some text that only ours hold.
def markedFile(path, step, mark) {
    if (!path.exists() && !path.isLink()) {
        return []
    }
    return [[path: path, step: step, owner: isPlaceholder(path) ? 'stub' : path.isFile() && path.getText('ISO-8859-1').contains(mark) ? 'run' : 'user']]
}

def ownerOf(path, name, summary, step, patterns) {
    // Release 0.1.0 listed the files of only some steps.
    def is_vouched = isOf(summary, step) && (name == 'summary.json' || (summary.files == null ? matches(name, patterns) : name in listed(summary, step)))
    if (is_vouched && !path.isDirectory()) {
        return 'run'
    }
    return isPlaceholder(path) || (name == 'summary.json' && summary == [:]) || name in (summary?.stub_files ?: []) ? 'stub' : 'user'
}

// Empty, or a link to a work folder that has been cleaned.
def isPlaceholder(path) {
    return !path.exists() || (path.isFile() ? path.size() == 0 : path.isLink() && !path.listFiles())
}

def summaryIn(folder) {
    try {
        return [:] + readJson(folder.resolve('summary.json'))
    }
    catch (Exception _missing_or_foreign) {
        return null
    }
}

def isOf(summary, step) {
    return summary?.step == step && (summary.versions instanceof Map) && summary.versions.fateflow != null
}

def listed(summary, step) {
    return isOf(summary, step) ? summary.files ?: [] : []
}

def matches(name, patterns) {
    return patterns.any { pattern -> name ==~ pattern }
}

def childrenOf(folder) {
    return folder.isDirectory() ? folder.listFiles().toList() : []
}
