include { imageOf } from './platform'
include { asArguments ; quote ; quoteAll } from './shell'

process MULTIQC {
    label 'fateflow'
    label 'process_single'
    container { imageOf('pipeline', task.ext) }

    input:
    tuple val(samples), path(star_logs, stageAs: 'star?/*', arity: '0..*')
    path summaries, stageAs: 'summary?/*', arity: '0..*'
    path refusals, stageAs: 'refusal?/*', arity: '0..*'
    path configs, stageAs: 'config?/*', arity: '1..*'
    val title
    val versions_yaml

    output:
    path 'multiqc_report.html', emit: report
    path 'multiqc_data', emit: data

    script:
    // MultiQC puts the title into its page, and into a script there, as it is.
    def page_title = title.replaceAll('[&<>"\\\\]') { character -> "&#${character.codePointAt(0)};" }
    // MultiQC takes a STAR log's sample from its file name.
    def named_logs = [samples, star_logs].transpose().collect { sample, log_file -> "cp ${quoteAll([log_file, "report/${sample}.Log.final.out"])}" }
    // It ends with status 0 after it has skipped a file. The user's own configuration may mean to leave some out.
    def whole = configs.size() > 1 || task.ext.args ? '' : 'report/fateflow_*_mqc.json report/*.Log.final.out'
    """
    fateflow multiqc-sections ${quoteAll(summaries)} ${quoteAll(refusals, '--refused ')} --out report
    printf '%s\\n' ${quoteAll(versions_yaml.readLines())} > report/software_mqc_versions.yml
    ${named_logs.join('; ')}
    multiqc report ${quoteAll(configs, '--config ')} ${asArguments([title: page_title ?: null])} \\
        --filename multiqc_report.html ${task.ext.args ?: ''}
    mv multiqc_report_data multiqc_data
    shopt -s nullglob
    for given in ${whole}; do
        case \$given in
        *.json) grep -qF "id=\\"\$(basename "\$given" _mqc.json)\\"" multiqc_report.html ;;
        *) grep -qF "/\$given" multiqc_data/multiqc_sources.txt ;;
        esac || { echo "MultiQC left \$given out of its report. Run again, or add --skip_multiqc." >&2; exit 74; }
    done
    """

    stub:
    """
    mkdir multiqc_data
    touch multiqc_report.html
    """
}
