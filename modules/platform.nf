// What a task needs from the machine that runs it: an image, and memory.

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
    return "${ext.registry ?: 'localhost'}/fateflow-${name}:${imageTag(name)}-${ext.gpu ? 'cuda' : 'cpu'}"
}

def filesIn(path) {
    return path.isDirectory() ? path.listFiles().toList().collectMany { inner -> filesIn(inner) } : [path]
}

// The size of a task's input files or folders. The alignments, reads and scans beside the counts are not opened.
def gigabytesOf(staged) {
    def unread = /(?i).*\.(bam|bai|cram|sam|bus|rad|cloupe|btf|tiff?|(fastq|fq)(\.gz)?)|.*molecule_info\.h5|Unmapped\.out\.mate.*/
    def paths = ((staged instanceof List) ? staged : [staged]).collect { path -> path.toRealPath() }
    def read = paths.collectMany { path -> filesIn(path).findAll { inner -> inner == path || !(inner.name ==~ unread) } }
    return read.findAll { path -> path.exists() }.collect { path -> path.size() }.sum(0) / 1e9
}
