// What a run says about itself: the steps' warnings, and the files of pipeline_info.

def readJson(path) {
    return new groovy.json.JsonSlurper().parseText(path.getText('UTF-8'))
}

// A task's own messages are not shown, so its warnings are repeated from its summary.
def logWarnings(subject, summary) {
    readJson(summary).warnings?.each { warning -> log.warn("${subject}${warning}") }
}

// Under `auto` only a task that runs on this machine, outside any container, can find this machine's GPU.
def cellbenderCostWarning(options, machine_has_gpu, executor, engine) {
    def gets_gpu = options.device == 'cuda' || (options.device == 'auto' && machine_has_gpu && executor == 'local' && !engine)
    def advice = options.device == 'auto' ? 'Ask for a GPU with -profile gpu. Or, to do' : 'To do'
    return gets_gpu || options.cellbender_preset != 'standard'
        ? null
        : "CellBender will run on the CPU, which takes hours a sample. ${advice} without it, stop the run and add --skip_cellbender -resume."
}

// versions: [step: [tool: version]]
def versionsYaml(versions) {
    return (versions + [workflow: [Nextflow: workflow.nextflow.version]])
        .collectMany { step, tools -> ["${step}:"] + tools.collect { tool, version -> "  ${tool}: \"${version}\"" } }
        .join('\n') + '\n'
}

def writeRunInfo(options, name, text) {
    def folder = file(options.outdir, glob: false).resolve('pipeline_info')
    folder.mkdirs()
    folder.resolve(name).setText(text, 'UTF-8')
}
