// Keeps --outdir to the results of one run. It replaces only what fateflow wrote, and deletes no result unreplaced.

include { namedPaths ; pathsNamedIn } from './inputs'
include { resultsIn ; stageOf } from './results'

// Refuses an --outdir in which this run would do harm, and sets the earlier results aside until the run ends.
// `steps` are those whose results the run will publish.
def claimOutdir(options, steps) {
    def outdir = file(options.outdir, glob: false)
    def found = resultsIn(outdir)
    def rewritten = found.findAll { entry -> entry.step in steps && mayBeNamed(entry.sample, options) }
    refuseForeignFiles(rewritten.findAll { entry -> entry.owner == 'user' }, outdir)

    def earlier = found.findAll { entry -> entry.owner != 'user' }
    def kept = resultsToKeep(earlier, steps, options, outdir)
    def stale = earlier - kept
    if (workflow.stubRun && earlier.any { entry -> entry.owner == 'run' && entry.step != 'versions' }) {
        error("${outdir} holds real results, which a stub run would replace with empty files. Give it another --outdir.")
    }
    if (workflow.preview || !stale) {
        return null
    }
    def aside = outdir.resolve("superseded/${workflow.start.toString().take(19).tr('T:', '_-')}_${workflow.runName}")
    def names = stale.findAll { entry -> entry.owner == 'run' }*.name
    stale.findAll { entry -> entry.owner == 'stub' }.each { entry -> remove(outdir, entry.name) }
    names.each { name -> move(name, outdir, aside) }
    workflow.onComplete { settle(names, (found - stale)*.name, outdir, aside) }
}

// Samples and groups are known only once a task has read the sheet, but each is named somewhere in it.
def mayBeNamed(sample, options) {
    if (!sample || options.simulate) {
        return true
    }
    return options.input && (options.input =~ /(?i)\.(gz|xlsx)$/ || file(options.input, glob: false).getText('ISO-8859-1').contains(sample))
}

def refuseForeignFiles(entries, outdir) {
    if (entries) {
        def them = entries.size() == 1 ? 'it' : 'them'
        def names = entries*.name.sort().take(5).join(', ') + (entries.size() > 5 ? ' and more' : '')
        error("The results would replace ${names} in ${outdir}, and no earlier run wrote ${them}. Move ${them}, or choose another --outdir.")
    }
}

// An earlier result that this run starts from stays, with those that led to it. So does an index, which is of no one run.
def resultsToKeep(earlier, steps, options, outdir) {
    def first = steps.collect { step -> stageOf(step) }.findAll().min()
    def used = earlier ? inputsAmong(earlier, options, outdir) : []
    used.each { input ->
        if (input.step in steps || stageOf(input.step) >= first) {
            error("--${input.option}: the results would replace ${outdir.resolve(input.name)}. Copy it elsewhere, or choose another --outdir.")
        }
    }
    def last = used.collect { input -> stageOf(input.step) }.max() ?: 0
    return earlier.findAll { entry -> !(entry.step in steps) && stageOf(entry.step) <= last }
}

def inputsAmong(entries, options, outdir) {
    def files = entries.findAll { entry -> outdir.resolve(entry.name).exists() }.collect { entry -> entry + [real: realName(outdir.resolve(entry.name))] }
    def top = realName(outdir)
    def names = ['input', 'counts', 'table', 'annotations', 'reference_fit', 'fasta', 'gtf', 'star_index', 'barcode_whitelist', 'slides', 'multiqc_config']
    names += ['tfs', 'orthologues', 'gene_sets', 'risk_genes', 'motifs', 'probound', 'string_links', 'string_info']
    return names.collectMany { option ->
        def given = namedPaths(options[option])
        def listed = option in ['input', 'slides'] ? given.collectMany { sheet -> pathsNamedIn(sheet) } : []
        def inputs = (given + listed).collect { path -> realName(path) }.findAll { input -> !isWithin(top, input) }
        files.findAll { entry -> inputs.any { input -> isWithin(entry.real, input) || isWithin(input, entry.real) } }.collect { entry -> entry + [option: option] }
    }
}

// A bucket has neither links nor folders of its own.
def isOnDisk(path) {
    return path.fileSystem == java.nio.file.FileSystems.getDefault()
}

def realName(path) {
    return (isOnDisk(path) ? path.toRealPath() : path).toUriString()
}

def isWithin(path, folder) {
    return "${path}/".startsWith("${folder.replaceAll('/$', '')}/")
}

// A run that wrote nothing gives the earlier results back. Otherwise those stay aside that it did not write anew.
def settle(names, left, outdir, aside) {
    def written = resultsIn(outdir).findAll { entry -> !(entry.name in left) }
    if (written.every { entry -> entry.step == 'versions' }) {
        names.each { name -> move(name, aside, outdir) }
    }
    else {
        names.intersect(written.findAll { entry -> entry.owner != 'user' }*.name).each { name -> remove(aside, name) }
    }
    removeIfEmpty([aside, aside.parent])
    if (aside.exists()) {
        log.warn("Earlier results that this run did not write anew are now in ${aside}.")
    }
}

def move(name, source, target) {
    target.resolve(name).parent.mkdirs()
    java.nio.file.Files.move(source.resolve(name), target.resolve(name), java.nio.file.StandardCopyOption.REPLACE_EXISTING)
    removeIfEmpty(foldersOf(source, name))
}

def remove(top, name) {
    java.nio.file.Files.deleteIfExists(top.resolve(name))
    removeIfEmpty(foldersOf(top, name))
}

// The folders between `top` and one of its files, the innermost first.
def foldersOf(top, name) {
    def parts = name.tokenize('/')
    return (1..<parts.size()).collect { depth -> top.resolve(parts.take(depth).join('/')) }.reverse()
}

def removeIfEmpty(folders) {
    folders.each { folder ->
        if (isOnDisk(folder) && folder.isDirectory() && !folder.isLink() && !folder.listFiles()) {
            java.nio.file.Files.deleteIfExists(folder)
        }
    }
}
