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
    return stagedFiles(staged).collect { path -> path.size() }.sum(0) / 1e9
}

// Their size if they were all compressed. It follows the number of counts, however they are stored.
def compressedGigabytesOf(staged) {
    return stagedFiles(staged).collect { path -> path.size() * compressedShare(path) }.sum(0) / 1e9
}

def stagedFiles(staged) {
    return ((staged instanceof List) ? staged : [staged]).collectMany { path -> filesIn(path.toRealPath()) }.findAll { path -> path.exists() }
}

// Judged by 64 pieces of 16 kB. A file in a bucket would have to be fetched for that, and counts as compressed.
def compressedShare(path) {
    if (path.size() < 1e8 || path.scheme != 'file') {
        return 1
    }
    def sizes = path.withInputStream { stream ->
        (1..64).collect { _piece ->
            stream.skip(path.size().intdiv(65) - 16384)
            new java.util.zip.DeflaterInputStream(new ByteArrayInputStream(stream.readNBytes(16384))).bytes.length
        }
    }
    return sizes.sum() / (64 * 16384)
}
