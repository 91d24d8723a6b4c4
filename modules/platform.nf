// What a task needs from the machine that runs it: an image, and memory.

// A digest of all that goes into the images. scripts/image-tag.sh computes the same one.
def imageTag() {
    def root = moduleDir.normalize().parent
    def built_from = 'containers/(Dockerfile|[^/]*\\.(py|sh))|pyproject\\.toml|requirements/(dev|conda-.*)\\.txt|services/.*'
    return ['containers', 'pyproject.toml', 'requirements', 'services']
        .collectMany { name -> filesIn(root.resolve(name)) }
        .collect { path -> root.relativize(path).toString() }
        .findAll { name -> name ==~ built_from && !(name =~ '/(\\.|__pycache__/)') }
        .collect { name -> "${root.resolve(name).bytes.digest('SHA-256')}  ${name}\n" }
        .sort()
        .join('')
        .digest('SHA-256')
        .take(12)
}

// A step that only calls a server does so from the pipeline's image.
def imageOf(name, ext) {
    return "${ext.registry ?: 'localhost'}/fateflow-${ext.server ? 'pipeline' : name}:${imageTag()}-${ext.gpu ? 'cuda' : 'cpu'}"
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
