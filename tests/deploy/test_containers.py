"""The five images under Podman: as the pipeline's tasks, and as standing services. One file, so one worker builds."""

import base64
import hashlib
import json
import os
import re
import ssl
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import anndata
import pytest
from scipy.stats import spearmanr

from fateflow.rpc.command import SERVICES
from launches import ONE_CORE, free_ports, wait_until
from scripts.score_demo import abundance_correlation
from sequencing import ROOT, summary_of

pytestmark = pytest.mark.deploy

TOOLS = ROOT / ".tools/bin"
PATH = {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
NAME = f"fateflow-test-{uuid.uuid4().hex[:8]}"  # Of everything that these tests start.
STRANGER = 4321  # A uid that no image knows.


def call(*command, env=None, fails=False, **options):
    environment = os.environ | PATH | (env or {})
    done = subprocess.run(
        list(map(str, command)), cwd=ROOT, env=environment, capture_output=True, text=True, check=False, **options
    )
    assert bool(done.returncode) == fails, done.stdout[-4000:] + done.stderr[-4000:]
    return done


def containers(*filters):
    return call("podman", "ps", "--all", "--quiet", *(f"--filter={each}" for each in filters)).stdout.split()


def own_image(name):
    """As the pipeline names it."""
    return f"localhost/fateflow-{name}:{call('scripts/image-tag.sh', name).stdout.strip()}-cpu"


@pytest.fixture(scope="module")
def tag():
    """Builds the images, on bases made here, since CI reaches no image registry."""
    call("scripts/setup-base-images.sh")
    bases = ["BASE_IMAGE=localhost/fateflow-base:debian", "MICROMAMBA_IMAGE=localhost/fateflow-base:micromamba"]
    settings = {"ENGINE": "podman", "DEVICE": "cpu", "REGISTRY": "localhost", "PUSH": ""}
    settings["CA_BUNDLE"] = ssl.get_default_verify_paths().cafile or ""
    call("scripts/build-images.sh", "--network=host", *(f"--build-arg={base}" for base in bases), env=settings)
    return call("scripts/image-tag.sh").stdout.strip()


def test_each_image_holds_its_own_tools_and_nothing_of_the_build(tag):
    own = {"pipeline": "cellbender", "fit": None, "downstream": "Bio", "uncertainty": None}
    own["spatial"] = "cell2location"
    listing = "ls /opt/fateflow/bin /opt/fateflow/lib/python3.11/site-packages; env; ls -A /tmp | sed s/^/left:/"
    layers = []
    for name, tool in own.items():
        image = f"localhost/fateflow-{name}:{tag}-cpu"
        held = set(call("podman", "run", "--rm", "--network=none", image, "sh", "-c", listing).stdout.split())
        assert held & {*own.values(), "nvidia", "uv", "micromamba", "pytest"} == {tool} - {None}, name
        assert ("torch" in held) == (name != "uncertainty")
        assert not [word for word in held if re.match("left:|SSL_|PIP_|UV_", word)]
        if "torch" in held:
            history = json.loads(call("podman", "history", "--format=json", image).stdout)
            layers += [layer["created"] for layer in history if "install.sh pip torch" in layer["CreatedBy"]]
    assert layers == layers[:1] * 4


@contextmanager
def preempting_the_mapping(folder):
    """Kill the mapping's container as soon as it has a checkpoint."""
    over, image = threading.Event(), own_image("spatial")

    def watch():
        while not over.wait(0.1):
            fitted = folder / "out/fit/summary.json"
            if fitted.exists() and any(
                entry.stat().st_mtime > fitted.stat().st_mtime
                for entry in os.scandir(folder / "Jo's checkpoints")
                if re.fullmatch("[0-9a-f]{64}", entry.name)
            ):
                call("podman", "kill", *containers(f"label={NAME}", f"ancestor={image}"))
                return

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield
        finally:
            over.set()
        watcher.result()


@pytest.fixture(scope="module")
def contained(nextflow, tag, tmp_path_factory):
    """The test profile as a stranger, on a read-only root, with no network and no sight of the other tasks' files."""
    folder = tmp_path_factory.mktemp("contained")
    site = f"""
        process.stageInMode = 'copy'
        podman.runOptions = '--label {NAME} --user {STRANGER}:0 --read-only --network=none --env NUMBA_DEBUG_CACHE=1'
    """
    options = ["-profile", "test,podman", "--checkpoint_dir", "Jo's checkpoints"]
    umask = os.umask(0o002)  # The stranger is in our group.
    try:
        with preempting_the_mapping(folder):
            return nextflow(folder, *options, config=site, env=PATH)
    finally:
        os.umask(umask)


def task_folder(run, process):
    """Of the process's last try."""
    (folder,) = run.out.parent.glob(f"work/{run.rows().loc[[process], 'hash'].iloc[-1]}*")
    return folder


def test_the_run_in_containers_agrees_with_the_run_without(contained, demo):
    assert (task_folder(contained, "FIT") / "fit").stat().st_uid == STRANGER
    for path in (demo / "counts").iterdir():
        ours, theirs = anndata.read_h5ad(contained.out / "counts" / path.name), anndata.read_h5ad(path)
        assert all((ours.layers[layer] != theirs.layers[layer]).nnz == 0 for layer in theirs.layers)
    # The images have another build of torch, so whatever is trained agrees closely and not to the digit.
    ours, theirs = (anndata.read_h5ad(out / "fit/velocity.h5ad").obs["time"] for out in (contained.out, demo))
    both = ours.index.intersection(theirs.index)
    assert len(both) >= 0.97 * max(len(ours), len(theirs))
    assert spearmanr(ours[both], theirs[both]).statistic >= 0.95
    assert len({summary_of(out / "fit")["direction"]["verdict"] for out in (contained.out, demo)}) == 1
    assert abundance_correlation(contained.out) == pytest.approx(abundance_correlation(demo), abs=0.05)
    for result in ("report.html", "multiqc/multiqc_report.html", "downstream/analysis.h5ad", "uncertainty/cells.csv"):
        assert (contained.out / result).stat().st_size == pytest.approx((demo / result).stat().st_size, rel=0.5)


def test_tasks_compile_no_kernel(contained):
    printed = [path.read_text() for path in contained.out.parent.glob("work/*/*/.command.out")]
    assert sum("[cache] data loaded" in text for text in printed) >= 2  # The fit and the uncertainty, at least.
    assert [line for text in printed for line in text.splitlines() if "[cache] data saved" in line] == []


def test_a_killed_container_is_retried_from_its_checkpoint(contained):
    assert contained.rows().loc["SPATIAL", "exit"].tolist() == [137, 0]
    assert "Going on from the checkpoint" in (task_folder(contained, "SPATIAL") / ".command.err").read_text()
    assert containers(f"label={NAME}") == []


def test_resume_reruns_a_step_whose_image_changed(nextflow, tag, tmp_path):
    (tmp_path / "counts.h5ad").touch()
    options = ["-profile", "podman", "--counts", "counts.h5ad", "--stop_after", "fit", "-stub-run", "-resume"]
    site = "podman.runOptions = '--network=none'\n"
    nextflow(tmp_path, *options, config=site, env=PATH)
    site += f"process {{ withName: FIT {{ container = 'localhost/fateflow-spatial:{tag}-cpu' }} }}"
    assert nextflow(tmp_path, *options, config=site, env=PATH).executed == {"FIT (all)"}


def test_a_site_that_enables_apptainer_itself_gets_a_fit_and_its_mounts(nextflow, tag, small, tmp_path):
    """Each image's files are mounted where Nextflow keeps those it has pulled. Making a SIF of one takes minutes."""
    (cache := tmp_path / "images").mkdir()
    with ExitStack() as stack:
        for name in ("pipeline", "fit"):
            own = own_image(name)
            root = call("podman", "image", "mount", own).stdout.strip()
            stack.callback(call, "podman", "image", "unmount", own)
            (cache / f"{re.sub('[/:]', '-', own)}.img").symlink_to(root)
        # As root, Apptainer asks for every capability unless told otherwise, and a CI machine lacks some.
        site = f"""{ONE_CORE}
            apptainer.enabled = true
            apptainer.cacheDir = '{cache}'
            apptainer.runOptions = '--no-privs --env PATH=/opt/fateflow/bin:/usr/bin:/bin'
        """
        options = ["--counts", small / "counts.h5ad", "--registry", "localhost", "--stop_after", "fit"]
        done = nextflow(tmp_path, *options, config=site, env=PATH)
    assert re.search(
        r"apptainer exec .*--bind \S+/work/checkpoints", (task_folder(done, "FIT") / ".command.run").read_text()
    )
    assert anndata.read_h5ad(done.out / "fit/velocity.h5ad").obs["time"].notna().sum() >= 180


@dataclass(frozen=True)
class Deployment:
    secrets: Path
    addresses: dict[str, str]

    @property
    def token(self):
        return (self.secrets / "token").read_text().strip()

    def log(self, service):
        return call("podman", "logs", f"{NAME}_{service}_1").stderr

    def grpcurl(self, service, method, request, token=True, fails=False):
        """The replies, or the complaint."""
        command = ["grpcurl", "-import-path", "proto", "-cacert", self.secrets / "ca.crt", "-d", "@"]
        command += [word for name in (service, "files", "jobs") for word in ("-proto", f"fateflow/v1/{name}.proto")]
        command += ["-expand-headers", "-H", "authorization: Bearer ${TOKEN}"] if token else []
        command += [self.addresses[service], f"fateflow.v1.{method}"]
        done = call(*command, input=json.dumps(request), env={"TOKEN": self.token}, fails=fails)
        return done.stderr if fails else json.loads("[" + done.stdout.replace("}\n{", "},{") + "]")


@pytest.fixture(scope="module")
def deployment(tag, tmp_path_factory):
    secrets = tmp_path_factory.mktemp("deployment") / "secrets"
    call("scripts/make-secrets.sh", secrets)
    call("chown", "-R", STRANGER, secrets)
    ports = dict(zip(SERVICES, free_ports(4), strict=True))
    env = {"FATEFLOW_TAG": tag, "FATEFLOW_SECRETS": str(secrets), "FATEFLOW_USER": f"{STRANGER}:{STRANGER}"}
    env |= {"REGISTRY": "localhost", "FATEFLOW_BIND": "127.0.0.1"}
    env |= {f"{service.upper()}_PORT": str(port) for service, port in ports.items()}
    compose = ["podman-compose", "--file", "containers/compose.yaml", "--project-name", NAME]
    deployed = Deployment(secrets, {service: f"127.0.0.1:{port}" for service, port in ports.items()})
    try:
        started = call(*compose, "up", "--detach", env=env)
        assert len(containers(f"name={NAME}", "status=running")) == 4, started.stderr
        for service in SERVICES:
            wait_until(lambda service=service: '"serving"' in deployed.log(service))
        yield deployed
    finally:
        call(*compose, "down", "--volumes", env=env)
        call("podman", "network", "rm", "--force", f"{NAME}_default")
    assert containers(f"name={NAME}") == []


@pytest.fixture(scope="module")
def small(fateflow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    fateflow("simulate", "--cells", 200, "--genes", 80, "--out", folder)
    (folder / "slides.csv").write_text("slide,path\nsimulated,slide\n")
    return folder


def test_the_four_containers_pass_their_health_checks_and_refuse_a_call_without_the_token(deployment):
    for service in SERVICES:
        call("podman", "healthcheck", "run", f"{NAME}_{service}_1")
        assert deployment.grpcurl(service, "JobService/Info", {})[0]["service"] == service
        assert "Unauthenticated" in deployment.grpcurl(service, "JobService/Info", {}, token=False, fails=True)


def test_the_pipeline_runs_on_the_servers_and_writes_the_token_nowhere(nextflow, deployment, small, tmp_path):
    options = ["-profile", "podman", "--counts", small / "counts.h5ad", "--slides", small / "slides.csv"]
    options += [word for service, address in deployment.addresses.items() for word in (f"--{service}_server", address)]
    options += ["--token_file", deployment.secrets / "token", "--ca_file", deployment.secrets / "ca.crt"]
    options += ["--max_steps", 300, "--map_steps", 200, "--clusters", 3]
    done = nextflow(tmp_path, *options, config="podman.runOptions = '--network=host'", env=PATH)
    assert anndata.read_h5ad(done.out / "downstream/analysis.h5ad").n_obs >= 180
    assert all((done.out / name).exists() for name in ("report.html", "spatial/abundance.csv", "uncertainty/cells.csv"))

    logs = {service: deployment.log(service) for service in SERVICES}
    events = {service: list(map(json.loads, log.splitlines())) for service, log in logs.items()}
    assert all(any(event["event"] == "job_ended" for event in each) for each in events.values())
    fetched = {event["sha256"] for event in events["downstream"] if event["event"] == "fetched_from_peer"}
    assert hashlib.sha256((done.out / "fit/posterior.h5").read_bytes()).hexdigest() in fetched

    assert deployment.token not in done.output + "".join(logs.values())
    token = deployment.token.encode()
    assert [path for path in tmp_path.rglob("*") if path.is_file() and token in path.read_bytes()] == []


def test_grpcurl_drives_a_service_from_the_protos_alone(deployment, small):
    content = (small / "counts.h5ad").read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    deployment.grpcurl(
        "uncertainty", "FileService/Put", {"sha256": digest, "chunk": base64.b64encode(content).decode()}
    )
    request = {"expression": {"name": "counts.h5ad", "sha256": digest}}
    request["settings"] = {"data_type": "droplet", "cluster_key": "clusters", "root": "stage1"}
    events = [reply["event"] for reply in deployment.grpcurl("uncertainty", "UncertaintyService/Run", request)]
    results = {event["result"]["name"]: event["result"]["sha256"] for event in events if "result" in event}
    pieces = deployment.grpcurl("uncertainty", "FileService/Get", {"sha256": results["cells.csv"]})
    table = b"".join(base64.b64decode(piece["chunk"]) for piece in pieces).decode().splitlines()
    assert "nll_bits" in table[0].split(",")
    assert len(table) > 180
