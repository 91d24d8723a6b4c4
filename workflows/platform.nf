// Checks and readies the place where the tasks will run, before any does.

def servedSteps(options) {
    return ['fit', 'downstream', 'uncertainty', 'spatial'].findAll { step -> options[step + '_server'] }
}

def executorName() {
    def config = workflow.session.config
    return config.navigate('process.executor') ?: config.navigate('executor.name') ?: 'local'
}

def preparePlatform(options) {
    def platforms = workflow.profile.tokenize(',') + [executorName()]
    def cloud = platforms.find { name -> name in ['awsbatch', 'googlebatch', 'google-batch', 'azurebatch', 'k8s'] }
    def pulls = cloud ?: (workflow.profile.tokenize(',') + [workflow.containerEngine]).find { name -> name in ['apptainer', 'singularity'] }
    if (pulls && !options.registry) {
        error("${pulls} pulls its images. Push them with 'make images REGISTRY=... PUSH=1', and give the same --registry.")
    }
    if (cloud in ['awsbatch', 'azurebatch'] && !options.queue && cloud in workflow.profile.tokenize(',')) {
        error("-profile ${cloud} needs the name of a ${cloud == 'awsbatch' ? 'job queue' : 'pool'}. Give --queue.")
    }
    ['checkpoint_dir', 'token_file', 'ca_file'].each { name ->
        if (options[name] =~ '[:,\n]') {
            error("--${name} is '${options[name]}', but must be a path that a container can mount: no URL, colon or comma.")
        }
    }
    if (options.device == 'cuda' && !options.gpu_queue && executorName() in ['oar', 'bridge', 'tcs']) {
        log.warn("Each ${executorName()} cluster names its GPUs in its own way. Give --gpu_queue, or have your configuration ask for one where task.accelerator is set.")
    }
    // A cloud's nodes have other disks than this machine.
    if (!cloud) {
        // Docker would make what is missing, as a folder that only root can write.
        if (options.checkpoint_dir && !file(options.checkpoint_dir, glob: false).mkdirs()) {
            error("--checkpoint_dir: cannot make the folder ${options.checkpoint_dir}. Choose another.")
        }
        if (!options.checkpoint_dir && workflow.containerEngine) {
            workflow.workDir.resolve('checkpoints').mkdirs()
        }
        ['token_file', 'ca_file'].each { name ->
            if (options[name] && !file(options[name], glob: false).isFile()) {
                // A token may have been typed in place of its file, so the value is not repeated.
                error("--${name} names no file. Check the path.")
            }
        }
    }
}
