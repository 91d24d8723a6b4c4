// Folders reach a task as the files that it reads. A cloud copies no others, and -resume sees a change to any of them.

// [layout, [file]], where the layout has the places in the task's folder: [inputs, folders among those, files].
def stagedInputs(paths) {
    def inputs = paths.withIndex().collect { path, index ->
        def is_whole = !path.isDirectory() || ['.zgroup', 'zarr.json'].any { name -> path.resolve(name).exists() }
        // A sample is named after its folder, or after one that holds it.
        def parts = path.normalize().toUriString().replaceFirst('^\\w+://', '').tokenize('/').takeRight(is_whole ? 1 : 5)
        def place = (["input${index + 1}"] + parts).join('/')
        [place: place, folder: is_whole ? null : place, files: is_whole ? [(place): path] : filesToRead(path, place) + geneNames(path, place)]
    }
    def files = inputs.collectEntries { input -> input.files }
    return [[inputs*.place, inputs*.folder.findAll(), files.keySet().toList()], files.values().toList()]
}

def filesToRead(folder, place) {
    def alignments_reads_and_scans = /(?i).*\.(bam|bai|cram|sam|bus|rad|cloupe|btf|tiff?|(fastq|fq)(\.gz)?)|.*molecule_info\.h5|.*Unmapped\.out\.mate.*/
    def other_counts = /Gene|GeneFull.*|SJ|analysis|af_map|.*_STARtmp|SPATIAL_RNA_COUNTER_CS/
    return folder.listFiles().toList().sort()
        .findAll { path -> path.exists() && !(path.name ==~ (path.isDirectory() ? other_counts : alignments_reads_and_scans)) && !(path.name =~ /^\.|[$*?\n]/) }
        .collectEntries { path -> path.isDirectory() ? filesToRead(path, "${place}/${path.name}") : [("${place}/${path.name}".toString()): path] }
}

// simpleaf leaves them beside the folder of counts.
def geneNames(folder, place) {
    def names = folder.resolveSibling('gene_id_to_name.tsv')
    return names.exists() ? [(place.replaceFirst('[^/]*$', names.name)): names] : [:]
}
