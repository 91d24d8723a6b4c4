#!/usr/bin/env bash
# Creates .venv with the locked dependencies and an editable fateflow.
# On Linux, PyPI's torch brings CUDA, so a machine with no NVIDIA GPU gets the same release built for the CPU.
# DEVICE=cuda or DEVICE=cpu decides instead, as on the login node of a cluster.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/tools.sh
uv=$(scripts/find-uv.sh)
conda=.tools/python-cpu
cuda='^(torch|triton|nvidia-.*|cuda-.*)=='

make_venv() {
    [ -x .venv/bin/python ] || "$uv" venv --quiet --python '>=3.11,<3.14' .venv ||
        fail "fateflow needs Python 3.11, 3.12 or 3.13, and none could be found or fetched. Install one"
}

install() {
    "$uv" pip install --quiet --python .venv --compile-bytecode "$@"
}

wants_cuda() {
    case ${DEVICE:-} in
    cuda) return 0 ;;
    cpu) return 1 ;;
    '') [ -e /dev/nvidiactl ] || nvidia-smi -L >/dev/null 2>&1 || compgen -G '.venv/lib/*/site-packages/nvidia_cudnn*' >/dev/null ;;
    *) fail "DEVICE is '$DEVICE'. Set it to cpu or cuda" ;;
    esac
}

# The Python and torch of the CPU images. They are locked for x86-64, and .venv has to be made from that Python.
torch_from_conda() {
    [ "$(uname -m)" = x86_64 ] && { [ ! -e .venv/pyvenv.cfg ] || grep -qF $conda .venv/pyvenv.cfg; } &&
        "$uv" run --quiet --no-project --isolated --python '>=3.10' --with 'py-rattler>=0.30,<0.31' \
            scripts/install_conda.py $conda requirements/conda-{python,torch}.txt &&
        { [ -x .venv/bin/python ] || "$uv" venv --quiet --system-site-packages --python $conda/bin/python .venv; } &&
        # Some of torch's files are not valid Python 3.11.
        { .venv/bin/python -m compileall -qq -j0 -x '/(tests?|testing)/' $conda/lib/python3.11 || true; }
}

torch_from_its_makers() {
    make_venv && install --no-deps --torch-backend cpu "$(grep '^torch==' requirements/dev.txt)"
}

echo "Installing the Python packages into .venv."
if [ "$(uname)" = Linux ] && ! wants_cuda && { torch_from_conda || torch_from_its_makers; }; then
    grep -Ev "$cuda" requirements/dev.txt | install --no-deps --requirement -
else
    [ "$(uname)" != Linux ] || wants_cuda || echo "No CPU build of torch could be fetched. Taking PyPI's, with CUDA." >&2
    make_venv
    install --requirement requirements/dev.txt
fi
"$uv" pip install --quiet --python .venv --no-deps --editable .
