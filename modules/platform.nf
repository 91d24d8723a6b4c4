// What a task needs from the machine that runs it: an image, and room for its inputs.

// A digest of all that goes into an image. scripts/image-tag.sh computes the same one.
def imageTag(image) {
    def root = moduleDir.normalize().parent
    def source = root.resolve('services/fateflow')
    def parts = source.resolve('parts.txt').readLines().findAll { line -> !line.startsWith('#') }*.tokenize()
    def held = filesIn(source).findAll { path ->
        def name = source.relativize(path).toString()
        def part = parts.find { words -> name.startsWith(words.head()) }
        !("/${name}" =~ '/(\\.|__pycache__/)') && (!part || image in part.tail())
    }
    def recipe = (filesIn(root.resolve('containers')) + filesIn(root.resolve('requirements')))
        .findAll { path -> root.relativize(path).toString() ==~ 'containers/(Dockerfile|[^/.]*\\.(py|sh))|requirements/(dev|conda-.*)\\.txt' }
    return (held + recipe + [root.resolve('pyproject.toml')])
        .collect { path -> "${path.bytes.digest('SHA-256')}  ${root.relativize(path)}\n" }
        .sort()
        .join('')
        .digest('SHA-256')
        .take(12)
}

def imageOf(name, ext) {
    if (!workflow.containerEngine && !ext.registry) {
        return null
    }
    return "${ext.registry ?: 'localhost'}/fateflow-${name}:${imageTag(name)}-${ext.gpu ? 'cuda' : 'cpu'}"
}

def filesIn(path) {
    return path.isDirectory() ? path.listFiles().toList().collectMany { inner -> filesIn(inner) } : [path]
}

// The size of a task's input files or folders.
def gigabytesOf(staged) {
    def paths = ((staged instanceof List) ? staged : [staged]).collectMany { path -> filesIn(path.toRealPath()) }
    return paths.findAll { path -> path.exists() }.collect { path -> path.size() }.sum(0) / 1e9
}
