include { imageOf } from './platform'

process SIMULATE {
    label 'fateflow'
    label 'process_single'
    container { imageOf('pipeline', task.ext) }

    input:
    val version

    output:
    path 'simulated', emit: run

    script:
    """
    fateflow simulate --reads --threads ${task.cpus} --out simulated ${task.ext.args ?: ''}
    """

    stub:
    """
    mkdir -p simulated/whitelists
    cd simulated
    touch tfs.txt gene_sets.gmt risk_genes.txt motifs.jaspar genome.fa genes.gtf whitelists/10XV3.txt R1.fastq.gz R2.fastq.gz
    printf 'sample,fastq_1,fastq_2\\nsample1,R1.fastq.gz,R2.fastq.gz\\n' > samplesheet.csv
    echo '{"stub_files": ["samplesheet.csv", "summary.json"]}' > summary.json
    """
}
