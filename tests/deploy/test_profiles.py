"""What each profile asks for, process by process. The stubs run on this machine, with the engines switched off."""

import functools
import json
import random
import subprocess

import pytest

from sequencing import ROOT

pytestmark = pytest.mark.deploy

GPU_STEPS = {"CELLBENDER", "FIT", "SPATIAL"}
SERVICES = {"FIT", "DOWNSTREAM", "UNCERTAINTY", "SPATIAL"}
RETRIED = {74, 75, 137, 143, 50001, 50004, 50006, 2**31 - 1}
SIZES = {"gigabytes", "disk", "cpus", "hours"}
FINAL = {1, 2, 3, 4}
# Each task writes down its directives, and what its retry rule says to each exit status on each attempt.
PROBE = """
process.executor = 'local'
process.resourceLimits = [cpus: 64, memory: 1.TB]
executor.cpus = 64
executor.memory = 1.TB
docker.enabled = false
apptainer.enabled = false
singularity.enabled = false
process.beforeScript = {
    def retried = (1..task.getRawValue('maxRetries') + 1).collect { attempt ->
        STATUSES.findAll { status ->
            def rule = task.getRawValue('errorStrategy').clone()
            def failed = [attempt: attempt, exitStatus: status, ext: task.ext]
            rule.delegate = [params: params, task: failed]
            rule.resolveStrategy = Closure.DELEGATE_FIRST
            rule.call() == 'retry'
        }
    }
    def asked = ['container', 'containerOptions', 'queue', 'machineType'].collectEntries { [it, task[it]?.toString()] }
    asked += [retried: retried, gigabytes: task.memory.toGiga(), cpus: task.cpus, pod: task.get('pod')]
    asked += [disk: task.disk?.toGiga(), hours: task.time.toHours()]
    def buckets = [['gs://b/w', false], ['s3://b/w', false], ['s3://b/w', true]]
    asked.checkpoints_by_bucket = buckets.collect { bucket, fusion ->
        def rule = workflow.session.config.process.ext.beside_tasks.clone()
        def session = [config: [fusion: [enabled: fusion]]]
        rule.delegate = [task: task, workflow: [workDir: new Expando(toUriString: { bucket }), session: session]]
        rule.resolveStrategy = Closure.DELEGATE_FIRST
        rule.call()
    }
    asked.accelerator = task.accelerator ? [task.accelerator.request, task.accelerator.type] : null
    new File("asked/${task.process.tokenize(':').last()}").text = groovy.json.JsonOutput.toJson(asked)
    return ''
}
""".replace("STATUSES", str(sorted(RETRIED | FINAL)))
TOPS = ("/mnt/disks/", "s3://", "/fusion/s3/")
TOLERATION = {"toleration": {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}}
# The executor, and what a GPU step asks for beside its queue.
CLOUDS = {
    "awsbatch": ("awsbatch", {"accelerator": [1, None]}),
    "googlebatch": ("google-batch", {"accelerator": [1, "nvidia-l4"], "machineType": "g2-standard-8"}),
    "azurebatch": ("azurebatch", {"accelerator": [1, None]}),
    "k8s": ("k8s", {"accelerator": [1, None], "pod": [TOLERATION]}),
}


@functools.cache
def image(name, device):
    tag = subprocess.check_output([ROOT / "scripts/image-tag.sh", name], text=True).strip()
    return f"lab.test/rna/fateflow-{name}:{tag}-{device}"


@pytest.fixture
def asked(nextflow, tmp_path):
    def run(profiles, *arguments, site=""):
        (tmp_path / "asked").mkdir()
        options = ["-profile", profiles, "-stub-run", "--registry", "lab.test/rna", *arguments]
        nextflow(tmp_path, *options, config=PROBE + site)
        return {path.name: json.loads(path.read_text()) for path in (tmp_path / "asked").iterdir()}

    return run


def settings_of(profile, folder):
    command = [ROOT / ".tools/bin/nextflow", "config", "-flat", "-profile", profile, ROOT]
    return subprocess.check_output(command, cwd=folder, text=True).splitlines()


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_cloud_gives_each_process_its_gpu_image_and_retries(asked, tmp_path, cloud):
    executor, with_gpu = CLOUDS[cloud]
    settings = settings_of(cloud, tmp_path)
    assert f"process.executor = '{executor}'" in settings
    assert any(line.endswith("maxSpotAttempts = 5") for line in settings) == (cloud in ("awsbatch", "googlebatch"))

    # Users of nf-core often add `docker`, whose GPU option must not reach a cloud.
    tasks = asked(f"test,gpu,docker,{cloud}", "--queue", "plain", "--gpu_queue", "cards")
    assert set(tasks) > GPU_STEPS | SERVICES | {"STARSOLO", "PREPARE", "REPORT"}
    for name, task in tasks.items():
        own = name.lower() if name in SERVICES else "pipeline"
        assert task.pop("container") == image(own, "cuda" if name in GPU_STEPS else "cpu")
        mount = f"--volume '{tmp_path}/work/checkpoints:{tmp_path}/work/checkpoints:rw'"
        assert task.pop("containerOptions") == (mount if name in GPU_STEPS and cloud == "googlebatch" else None)
        assert task.pop("checkpoints_by_bucket") == [f"{top}b/w/checkpoints" for top in TOPS]
        assert task.pop("retried") == [sorted(RETRIED), sorted(RETRIED), []]
        requests = {key: value for key, value in task.items() if value and key not in SIZES}
        assert requests == (with_gpu | {"queue": "cards"} if name in GPU_STEPS else {"queue": "plain"}), name


@pytest.mark.parametrize(
    ("engine", "gpu", "mount"),
    [("docker", "--gpus all", "--volume"), ("singularity", "--nv --env CUDA_VISIBLE_DEVICES=2", "--bind")],
)
def test_an_engine_passes_the_gpu_and_mounts_and_a_served_step_asks_for_little(asked, tmp_path, engine, gpu, mount):
    assert f"{engine}.enabled = true" in settings_of(engine, tmp_path)
    (tmp_path / "counts.h5ad").write_bytes(random.Random(0).randbytes(10**6) * 300)  # It does not compress.
    (tmp_path / "token").touch()
    (tmp_path / "slides.csv").write_text("slide,path\none,counts.h5ad\n")
    options = ["--counts", "counts.h5ad", "--slides", "slides.csv", "--checkpoint_dir", "Jo's $HOME"]
    options += ["--spatial_server", "host.test:1", "--token_file", "token"]
    tasks = asked(f"{engine},gpu", *options, site=f"process.ext.engine = '{engine}'")

    def options_of(name):
        script = f"CUDA_VISIBLE_DEVICES=2; printf '%s\\n' {tasks[name]['containerOptions']}"
        return subprocess.check_output(["bash", "-c", script], text=True).splitlines()

    assert options_of("FIT") == [mount, f"{tmp_path}/Jo's $HOME:{tmp_path}/Jo's $HOME:rw", *gpu.split()]
    assert options_of("SPATIAL") == [mount, f"{tmp_path}/token:{tmp_path}/token:ro"]
    assert not tasks["DOWNSTREAM"]["containerOptions"]
    assert tasks["SPATIAL"]["container"] == image("spatial", "cpu")
    assert (tasks["SPATIAL"]["cpus"], tasks["SPATIAL"]["gigabytes"]) == (1, 2)
    assert (tasks["PREPARE"]["gigabytes"], tasks["FIT"]["gigabytes"]) == (5, 4)  # Inputs of 0.3 GB, and of nothing.


def test_gpu_alone_asks_for_a_card_and_requests_follow_only_the_files_that_are_read(asked, tmp_path):
    sizes = {"star/Aligned.out.bam": 32, "star/Solo.out/Gene/matrix.mtx": 4, "star/Solo.out/Velocyto/spliced.mtx": 1}
    for name, gigabytes in sizes.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        with (tmp_path / name).open("wb") as sparse_file:
            sparse_file.truncate(gigabytes * 10**9)
    with (tmp_path / "star/Solo.out/Velocyto/spliced.mtx").open("r+b") as first_tenth:
        first_tenth.write(random.Random(0).randbytes(10**6) * 100)  # The rest compresses to nothing.
    tasks = asked("gpu", "--counts", "star", "--stop_after", "fit")
    assert {name: task["accelerator"] for name, task in tasks.items() if task["accelerator"]} == {"FIT": [1, None]}
    assert [tasks["PREPARE"][request] for request in ("gigabytes", "hours", "disk")] == [5, 2, None]
    assert [path.name for path in tmp_path.glob("work/*/*/file*/*")] == ["spliced.mtx"]


def test_a_sites_defaults_leave_our_estimates_and_mounts_and_a_run_on_the_cpu_takes_no_card(asked, tmp_path):
    with (tmp_path / "counts.h5ad").open("wb") as sparse_file:
        sparse_file.truncate(2 * 10**9)
    site = """
        def partition(task, project) { task.accelerator ? 'cards' : project }
        process {
            memory = 1.GB
            time = 10.min
            queue = { partition(task, params.project) }
            containerOptions = '--bind /data'
            ext.engine = 'apptainer'
            withLabel: process_low { time = 7.h }
            withLabel: '.*gpu.*' { accelerator = 1; queue = 'cards'; containerOptions = '--nv' }
        }"""
    tasks = asked("standard", "--counts", "counts.h5ad", "--project", "lab", site=site)
    assert [tasks["PREPARE"]["gigabytes"], tasks["PREPARE"]["hours"], tasks["DOWNSTREAM"]["hours"]] == [4, 2, 7]
    assert (tasks["FIT"]["accelerator"], tasks["FIT"]["queue"]) == (None, "lab")
    saves = tmp_path / "work/checkpoints"
    assert tasks["FIT"]["containerOptions"] == f"--bind /data --bind '{saves}:{saves}:rw'"


def test_on_google_the_disk_holds_the_reads_and_stars_scratch_and_checkpoints_are_mounted(asked, tmp_path):
    (tmp_path / "samples.csv").write_text("sample,fastq_1,fastq_2\nwt,R1.fq.gz,R2.fq.gz\n")
    (tmp_path / "index").mkdir()
    for name in ("R1.fq.gz", "R2.fq.gz"):
        with (tmp_path / name).open("wb") as sparse_file:
            sparse_file.truncate(15 * 10**9)
    options = ["--input", "samples.csv", "--star_index", "index", "--checkpoint_dir", "/mnt/disks/b/saves"]
    tasks = asked("googlebatch,gpu", *options, "--stop_after", "fit", "--skip_multiqc")
    assert (tasks["INSPECT_READS"]["disk"], tasks["STARSOLO"]["disk"]) == (60, 120)
    mounts = {name: task["containerOptions"] for name, task in tasks.items() if task["containerOptions"]}
    assert mounts == dict.fromkeys(["CELLBENDER", "FIT"], "--volume '/mnt/disks/b/saves:/mnt/disks/b/saves:rw'")


def test_a_task_that_asked_for_a_gpu_and_has_none_fails_once_and_says_so(nextflow, fateflow, tmp_path):
    fateflow("simulate", "--cells", 100, "--genes", 40, "--out", tmp_path)
    done = nextflow(
        tmp_path, "-profile", "gpu", "--counts", "counts.h5ad", env={"CUDA_VISIBLE_DEVICES": ""}, fails=True
    )
    assert "finds no GPU" in done.output
    assert done.rows().loc[["FIT"], "exit"].tolist() == [4]


def test_one_command_builds_what_is_missing_and_pushes_what_the_pipeline_pulls(tmp_path):
    engine = tmp_path / "engine"  # It has only the fit's image.
    engine.write_text(f'#!/bin/bash\necho "$*" >>{tmp_path}/asked\n[[ $1 != image || $* == *fateflow-fit* ]]\n')
    engine.chmod(0o755)
    command = ["make", "images", "REGISTRY=lab.test/rna", "PUSH=1", f"ENGINE={engine}"]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    asked = [line.split() for line in (tmp_path / "asked").read_text().splitlines()]
    names = {"pipeline", *map(str.lower, SERVICES)}
    assert {words[words.index("--target") + 1] for words in asked if words[0] == "build"} == names - {"fit"}
    assert {words[1] for words in asked if words[0] == "push"} > {image(name, "cpu") for name in names}
