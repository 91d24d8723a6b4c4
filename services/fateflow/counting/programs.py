"""Running STAR and CellBender. Each runs in a scratch folder, on files with plain names."""

import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from fateflow.errors import FateflowError, InputError, OutOfMemoryError, StorageError

Options = Mapping[str, Sequence[object]]

MIN_STAR_VERSION = (2, 7, 10, "b")  # Earlier ones can crash in Velocyto.
STAR_BAD_INPUT = (102, 104, 105)  # Parameters, input files and the index, in STAR's ErrorWarning.h.
STAR_NO_MEMORY = 108
STAR_CANNOT_WRITE = (109, 110, -signal.SIGXFSZ, 128 + signal.SIGXFSZ)
FULL_DISK_BYTES = 1 << 20

# STAR ignores the status of the command that feeds it. gzip's 2 is a warning, and 141 means that STAR stopped reading.
UNPACK = ("sh", "unpack.sh")
UNPACK_FAILED = "gzip failed on"
UNPACK_SCRIPT = f"""gzip -cdf "$1"  # -f passes plain text through.
case $? in 0 | 2 | 141) ;; *) echo "{UNPACK_FAILED} $1." >&2 ;; esac
"""


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Beside the results, since a node's /tmp is too small for a genome."""
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=parent) as name:
        yield Path(name)


def user_options(text: str, reserved: Sequence[str] = ()) -> dict[str, list[str]]:
    """The values of each option in the user's `text`."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"Cannot read the extra options {text!r}: {error}.") from None
    if words and not words[0].startswith("--"):
        raise InputError(f"The extra options {text!r} must start with an option's name.")
    options = {}
    for word in words:
        if word.startswith("--"):
            name, *values = word.split("=", 1)
            if name in reserved:
                raise InputError(f"{name} is set by fateflow, whose results depend on it. Remove it from {text!r}.")
            options[name] = values
        else:
            values.append(word)
    return options


def as_arguments(options: Options) -> list[str]:
    return [str(word) for name, values in options.items() for word in (name, *values)]


def star_version() -> str:
    if not shutil.which("STAR"):
        raise InputError("STAR is not on PATH. Install STAR 2.7.10b or later, or run 'make setup'.")
    version = subprocess.run(["STAR", "--version"], capture_output=True, text=True, check=False).stdout.strip()
    parts = re.search(r"(\d+)\.(\d+)\.(\d+)([a-z]?)", version)
    if not parts or (*map(int, parts.groups()[:3]), parts[4]) < MIN_STAR_VERSION:
        raise InputError(f"The STAR on PATH has version {version!r}. Install 2.7.10b or later.")
    return version


def run_star(options: Options, folder: Path) -> None:
    """STAR's own scratch goes into a new folder, below `--outTmpDir` if that is among the options."""
    parent = folder.joinpath(*map(str, options.get("--outTmpDir", ())))
    parent.mkdir(parents=True, exist_ok=True)
    (folder / UNPACK[-1]).write_text(UNPACK_SCRIPT)
    with scratch_folder(parent) as place:
        # Relative where it can be, since STAR hands this path to a shell.
        own = (place.relative_to(folder) if place.is_relative_to(folder) else place) / "star"
        command = ["STAR", *as_arguments({**options, "--outTmpDir": [own], "--outTmpKeep": ["All"]})]
        done = subprocess.run(command, cwd=folder, stderr=subprocess.PIPE, errors="replace", check=False)
        lines = (line for line in done.stderr.splitlines() if line and "FATAL ERROR, exiting" not in line)
        reason = " ".join(lines)[-800:]
        if UNPACK_FAILED in done.stderr:
            raise StorageError(f"STAR did not get all the reads. {reason} Check the files' disk, and run again.")
        # STARsolo does not notice a failed write to these, and then counts nothing from that file.
        if not done.returncode and not all(map(ends_whole, place.glob("star/solo*"))):
            raise lost_work("STAR's scratch files were cut short")
        # Whatever the status, since a cut can fall at the end of a line.
        if min(shutil.disk_usage(each).free for each in (folder, place)) < FULL_DISK_BYTES:
            raise lost_work(f"STAR ended with status {done.returncode}, on a full disk")
    if not done.returncode:
        return
    message = f"STAR stopped with status {done.returncode}. {reason}"
    if was_killed(done.returncode) or done.returncode == STAR_NO_MEMORY or re.search("bad_alloc|GenerateRAM", reason):
        raise OutOfMemoryError(f"{message} It likely ran out of memory: a mammalian genome needs 32 GB.")
    if done.returncode in STAR_CANNOT_WRITE:
        raise StorageError(message)
    raise (InputError if done.returncode in STAR_BAD_INPUT else FateflowError)(message)


def ends_whole(path: Path) -> bool:
    """Whether a text file is empty, or ends with a whole line."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        return file.read() in (b"", b"\n")


def lost_work(found: str) -> StorageError:
    return StorageError(f"{found}. A write likely failed: check the disk's free space and quota, and run again.")


def was_killed(status: int) -> bool:
    """Whether a program ended as the kernel ends one that is out of memory, seen directly or through a script."""
    return status in (-signal.SIGKILL, 128 + signal.SIGKILL)
