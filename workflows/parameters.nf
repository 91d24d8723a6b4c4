// Parameters are defined in nextflow_schema.json. These functions apply it, with no plugin.

def schemaGroups() {
    return new groovy.json.JsonSlurper().parseText(moduleDir.normalize().resolveSibling('nextflow_schema.json').text)['$defs'].values()
}

def definitions() {
    return schemaGroups().collectEntries { group -> group['properties'] }
}

// Institutions' shared configs set parameters for every pipeline, and some ask the user for one, such as --project.
// Only one that the user gave, and that no configuration reads, can be a slip.
def withoutSiteParameters(given) {
    def known = definitions()
    def unknown = given.keySet().findAll { name -> !known.containsKey(name) }
    def read = unknown ? siteParameters(given).collect { name -> plain(name) } : []
    def idle = unknown.findAll { name -> !(plain(name) in read || name ==~ /(config_profile|custom_config|igenomes)_.*/) }
    def typed = idle ? typedWords() : null
    def slips = idle.findAll { name -> typed == null || plain(name) in typed }
    if (idle - slips) {
        log.warn("The configuration sets ${(idle - slips).sort().join(', ')}, which fateflow does not use.")
    }
    return given.findAll { name, _value -> known.containsKey(name) || name in slips }
}

// Those that a configuration file reads, or lists for nf-core's validation to pass over.
def siteParameters(given) {
    def lists = ['schema_ignore_params', 'validationSchemaIgnoreParams']
    def listed = lists.collect { name -> given.containsKey(name) ? given[name] : null } +
        ['ignoreParams', 'defaultIgnoreParams'].collect { name -> workflow.session.config.navigate("validation.${name}") }
    def read = workflow.configFiles.collectMany { path -> path.text.findAll(/(?<=\bparams\.)\w+\b(?!\s*=[^=~])/) }
    return ['max_cpus', 'max_memory', 'max_time'] + lists + listed.flatten().findAll().join(',').tokenize(', ') + read
}

// The options on the command line and the keys in the -params-file, or null if that cannot be found.
def typedWords() {
    def words = workflow.commandLine.findAll(/(?<=[\s'"]--)[\w-]+/)
    def named = workflow.commandLine.find(/\s-params-file[\s=]+['"]?(.+?\.(json|ya?ml))(?=['"\s]|$)/) { _all, path, _suffix -> path } ?: System.getenv('NXF_PARAMS_FILE')
    if (named ? !file(named, glob: false).exists() : workflow.commandLine.contains(' -params-file')) {
        return null
    }
    return (words + (named ? file(named, glob: false).text.findAll(/[\w-]+(?=['"]?\s*:)/) : [])).collect { word -> plain(word) }
}

// Nextflow respells --a-b as aB.
def plain(name) {
    return name.replace('-', '').toLowerCase()
}

// Every parameter, with its default where none was given and in its own type. Stops at any that is wrong.
def resolveParameters(given) {
    def known = definitions()
    def unknown = given.keySet().findAll { name -> !known.containsKey(name) }
    if (unknown) {
        def typed = unknown.find { name -> name.contains('-') } ?: unknown.first()
        def similar = known.keySet().closest(typed.replaceAll(/-|(?<=[a-z])(?=[A-Z])/, '_').toLowerCase())
        error("Unknown parameter --${typed}. ${similar ? "Did you mean --${similar.first()}? " : ''}See --help.")
    }
    def values = known.collectEntries { name, definition ->
        def value = given.containsKey(name) ? given[name] : null
        [name, value == null || value == '' ? definition['default'] : checkedValue(name, value, definition)]
    }
    checkCombination(values)
    return values
}

def checkedValue(name, value, definition) {
    def text = (value instanceof List) ? value.join(',') : value.toString()
    def refuse = { wanted -> error("--${name} is '${text}', but must be ${wanted}. See --help.") }
    if (definition['enum']) {
        return definition['enum'].find { choice -> choice.equalsIgnoreCase(text) } ?: refuse.call("one of ${definition['enum'].join(', ')}")
    }
    if (definition.type == 'boolean') {
        return text.toLowerCase() in ['true', 'false'] ? text.toBoolean() : refuse.call('true or false')
    }
    if (definition.type == 'string') {
        // Nextflow reads an option with nothing after it as true.
        return text == 'true' ? error("--${name} needs a value. See --help.") : text
    }
    if (!(definition.type == 'integer' ? text.isBigInteger() : text.isBigDecimal())) {
        refuse.call(definition.type == 'integer' ? 'a whole number' : 'a number')
    }
    def number = text.toBigDecimal()
    [
        minimum: ['at least', [0, 1]],
        exclusiveMinimum: ['above', [1]],
        maximum: ['at most', [-1, 0]],
        exclusiveMaximum: ['below', [-1]],
    ].each { bound, rule ->
        if (definition[bound] != null && !(Integer.signum(number <=> definition[bound]) in rule[1])) {
            refuse.call("${rule[0]} ${definition[bound]}")
        }
    }
    return number
}

def checkCombination(values) {
    def sources = ['input', 'counts', 'table', 'simulate'].findAll { name -> values[name] }
    if (sources.size() != 1) {
        def found = sources ? "Found --${sources.join(' and --')}." : 'No input was given.'
        error("${found} Give either reads (--input samples.csv), or counts (--counts FILE), or an expression table (--table FILE), or -profile test. See --help.")
    }
    if (values.input && !values.star_index && !(values.fasta && values.gtf)) {
        error('Reads need a reference. Give --fasta and --gtf, or --star_index.')
    }
    if (values.table && !values.data_type) {
        error('--table needs --data_type: ct, molecules, logged, plate or droplet. See --help.')
    }
    if (values.table && (values.stop_after || values.skip_uncertainty)) {
        error("--${values.stop_after ? 'stop_after' : 'skip_uncertainty'} leaves nothing to do, since --table only measures uncertainty.")
    }
    if (values.slides && (values.table || values.stop_after)) {
        error("--slides maps the modules of a fit, but with --${values.table ? 'table' : 'stop_after'} the run does not get that far. Leave one out.")
    }
    if (!values.string_links != !values.string_info) {
        error("The network needs both of STRING's files. Give --string_links and --string_info.")
    }
    if ((values.motifs || values.probound) && !values.simulate && !(values.fasta && values.gtf)) {
        error('Binding models need promoters to score. Give --fasta and --gtf too.')
    }
    if (values.reference_fit) {
        def idle = definitions().findAll { name, definition -> (definition.commands == ['fit'] || name in ['shards', 'table']) && values[name] != definition['default'] }
        if (idle) {
            error("--${idle.keySet().first()} has no effect with --reference_fit, which places the cells on a fit that is made. Leave one out.")
        }
    }
    if (values.counts && values.stop_after in ['counts', 'cells']) {
        error("--stop_after ${values.stop_after} leaves nothing to do, since --counts starts after that step.")
    }
}

// The parameters that the schema hands on to one of the fateflow commands.
def optionsOf(command, values) {
    return definitions()
        .findAll { _name, definition -> command in (definition.commands ?: []) }
        .collectEntries { name, definition ->
            [name, definition.repeated && values[name] ? values[name].tokenize(',')*.trim() : values[name]]
        }
}

def helpText() {
    def sections = schemaGroups().collect { group ->
        def lines = group['properties']
            .findAll { _name, definition -> !definition.hidden }
            .collect { name, definition ->
                def choices = definition['enum'] ? " One of: ${definition['enum'].join(', ')}." : ''
                def fallback = definition['default'] == null || definition.type == 'boolean' ? '' : " Default: ${definition['default']}."
                "  --${name.padRight(22)}${definition.description}${choices}${fallback}"
            }
        ([group.title] + lines).join('\n')
    }
    def usage = [
        workflow.manifest.description,
        '',
        '  nextflow run . --input samples.csv --fasta genome.fa --gtf genes.gtf --barcode_whitelist list.txt --outdir out',
        '  nextflow run . --counts counts.h5ad --outdir out',
        '  nextflow run . --table qpcr.csv --data_type ct --time_key hours --outdir out',
        '  nextflow run . -profile test --outdir out',
    ]
    return ([usage.join('\n')] + sections).join('\n\n')
}
