// Finding the files that the user named. Each function stops the run if one is missing.

def existingPath(text, source) {
    def path = file(text, glob: false)
    // Nextflow does not escape these when it links a file into a task's folder.
    if (path.toString() =~ /[$*?\n]/) {
        error("${source}: Nextflow cannot stage a path with \$, * or ? in it: ${path}. Rename it, or link to it.")
    }
    return path.exists() ? path : error("${source}: ${path} does not exist. Check the path.")
}

def optionalPath(text, source) {
    return text ? [existingPath(text, source)] : []
}

// One path, a glob, or several of either with commas between them.
def matchingPaths(text, source) {
    return namedParts(text)
        .collectMany { part, found -> (found ?: error("${source}: nothing matches ${part}. Check the pattern.")).collect { name -> existingPath(name, source) } }
        .unique()
}

// Beside its samples' folders, nf-core/scrnaseq has one of converted matrices, which a glob finds too.
def countPaths(text) {
    def paths = matchingPaths(text, '--counts')
    return paths.findAll { path -> !(path.name == 'mtx_conversions' && path.isDirectory()) } ?: paths
}

// The existing files that a sheet may name. Only a task reads it properly, which is too late to keep them from harm.
def pathsNamedIn(sheet) {
    def lines = sheet.isFile() && !(sheet.name =~ /(?i)\.(gz|xls[xm])$/) ? sheet.getText('UTF-8').readLines() : []
    def cells = lines.collectMany { line -> line.split(/[,;\t]/).toList() + line.findAll(/"[^"]*"/) }
    return cells
        .collect { cell -> cell.replace('"', '').trim() }
        .findAll { text -> text.contains('/') && !(text =~ /[\p{Cntrl}\uFFFD]|:\/\//) }
        .unique()
        .collectMany { text -> [sheet.resolveSibling(text), file(text, glob: false)] }
        .findAll { path -> path.exists() }
}

// Those of a text's paths and globs that exist.
def namedPaths(text) {
    return namedParts(text).values().flatten().collect { name -> file(name, glob: false) }.findAll { path -> path.exists() }
}

// [each path or glob in the text: [the paths that it stands for]]
def namedParts(text) {
    def parts = !text ? [] : file(text, glob: false).exists() ? [text] : text.split(/,(?![^{]*\})/)*.trim().findAll()
    return parts.collectEntries { part ->
        def is_glob = part =~ /[*?\[{]/ && !file(part, glob: false).exists()
        [part, is_glob ? files(part, type: 'any').collect { path -> path.toUriString() }.sort() : [part]]
    }
}

// What `fateflow project` reads of a fit.
def referenceFiles(text) {
    def folder = existingPath(text, '--reference_fit')
    return ['velocity.h5ad', 'posterior.h5', 'signatures.h5ad', 'summary.json'].collect { name ->
        folder.resolve(name).exists() ? folder.resolve(name) : error("--reference_fit: ${folder} has no ${name}. Give the folder fit/ of an earlier run.")
    }
}

def whitelistFiles(text) {
    return matchingPaths(text, '--barcode_whitelist').collectMany { path ->
        def lists = path.isDirectory() ? path.listFiles().findAll { list -> list.name ==~ /[^.].*\.(txt|tsv)(\.gz)?/ }.sort() : [path]
        lists ?: error("--barcode_whitelist: the folder ${path} has no .txt or .txt.gz files.")
    }
}

// The files of `fateflow downstream`, by option. Only binding models need the genome.
def geneFiles(options) {
    def single = ['tfs', 'orthologues'] + (options.motifs || options.probound ? ['fasta', 'gtf'] : [])
    def several = ['gene_sets', 'risk_genes', 'motifs', 'probound']
    return (single + several).collectEntries { role ->
        [role, role in single ? optionalPath(options[role], "--${role}") : matchingPaths(options[role], "--${role}")]
    }
}

// `fateflow count` checks more, but only once a large task has waited for its machine.
def checkIndex(index) {
    def parameters = index.resolve('genomeParameters.txt')
    def format = parameters.exists() ? parameters.getText('ISO-8859-1').find(/(?m)^versionGenome\s+(\S+)/) { _line, found -> found } : null
    def fault = !parameters.exists()
        ? 'is not a STAR index: it has no genomeParameters.txt'
        : format != '2.7.4a' ? "has format ${format ?: 'unknown'}, not 2.7.4a" : index.resolve('geneInfo.tab').exists() ? null : 'was built without a GTF, so it knows no genes'
    // A stub's index is an empty folder.
    if (fault && !(workflow.stubRun && !parameters.exists())) {
        error("--star_index: ${index} ${fault}. Give --fasta and --gtf in its place, to build one. A Cell Ranger reference has them in fasta/ and genes/.")
    }
}

// [[each lane's fastq_1], [each lane's fastq_2]]
def readPaths(sample, samplesheet) {
    return ['fastq_1', 'fastq_2'].collect { mate ->
        sample.lanes.collect { lane -> listedPath(lane[mate], samplesheet, "${samplesheet.name}, line ${lane.line}, sample '${sample.name}'") }
    }
}

// A relative path is looked for beside the sheet that lists it, and in the launch folder as nf-core does.
def listedPath(text, sheet, source) {
    def is_relative = !(text =~ '^(/|~|[a-z0-9]+://)')
    def found = is_relative ? [sheet.resolveSibling(text), file(text, glob: false)].findAll { path -> path.exists() } : []
    if (found.size() == 2 && !found.every { path -> java.nio.file.Files.isSameFile(path, found.first()) }) {
        error("${source}: ${text} could be ${found.join(' or ')}. Give its full path.")
    }
    return existingPath(found ? found.first().toUriString() : text, source)
}
