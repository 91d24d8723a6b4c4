// Users' text reaches a task's script only through these functions.

def quote(text) {
    return "'" + text.toString().replace("'", "'\\''") + "'"
}

def quoteAll(texts, flag = '') {
    return texts.collect { text -> flag + quote(text) }.join(' ')
}

// [root: 'a b', keep_doublets: true, modules: null] gives --root='a b' --keep-doublets.
// Tasks take options as this string: Nextflow leaves a map's keys out of the -resume hash.
def asArguments(options) {
    return options
        .findAll { _name, value -> value != null && value != false }
        .collect { name, value ->
            def flag = "--${name.replace('_', '-')}"
            def values = (value instanceof List) ? value : [value]
            return (value instanceof Boolean) ? flag : quoteAll(values, "${flag}=")
        }
        .join(' ')
}

def laneArguments(reads_1, reads_2) {
    return [reads_1, reads_2].transpose().collect { lane -> "--lane ${quoteAll(lane)}" }.join(' ')
}

// The start of a service's command. The token stays in its file, and a server uses its own cores.
// The command takes the shell's place unless that keeps a mirror: Nextflow's trace pays for each process, every second.
def serviceCommand(name, ext, cpus) {
    def variables = [FATEFLOW_TOKEN_FILE: ext.token_file, FATEFLOW_CA_FILE: ext.ca_file]
        .findAll { _variable, path -> path }
        .collect { variable, path -> "${variable}=${quote(path)}" }
    def options = ext.server ? [server: ext.server] : [threads: cpus, checkpoints: ext.checkpoints]
    return (variables + (ext.mirror ? [] : ['exec']) + ['fateflow', name, asArguments(options)]).join(' ')
}

// Keeps a copy of the task's checkpoints in the bucket, where its next try finds it.
def mirrorCommands(mirror, step, id) {
    def name = "${step}-${id.toString().digest('SHA-256').take(16)}.tar"
    return mirror ? moduleDir.normalize().resolveSibling('assets/mirror_checkpoints.sh').text + "mirror_checkpoints ${quoteAll(mirror + [name])}" : ''
}

// Puts the files that stagedInputs() chose in their places.
def linkCommands(layout, files) {
    def folders = (layout[1] + layout[2].collect { place -> place.take(place.lastIndexOf('/')) }).unique()
    def links = [layout[2], files].transpose().collect { place, path -> "ln -s ${quoteAll(['../' * place.count('/') + path, place])}" }
    return (["mkdir -p ${quoteAll(folders)}"] + links).join('; ')
}
