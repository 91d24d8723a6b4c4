export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)
# One thread for each worker's libraries, whose idle threads would spin against the other worker.
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/bin/pytest -n 2 --dist loadfile

.PHONY: setup python demo images test test-slow test-deploy lint lock

python: .venv/.installed

.venv/.installed: requirements/dev.txt requirements/conda-python.txt requirements/conda-torch.txt pyproject.toml
	@scripts/setup-python.sh
	@touch $@

setup: python .tools/bin/nextflow .tools/bin/STAR

.tools/bin/nextflow:
	@scripts/setup-nextflow.sh 24.10.0 nextflow

# For `nextflow lint` and the strict parser, which 24.10 lacks.
.tools/bin/nextflow-25.04:
	@scripts/setup-nextflow.sh 25.04.4 nextflow-25.04

.tools/bin/STAR:
	@scripts/setup-star.sh

demo: setup
	.tools/bin/nextflow run . -profile test -resume --outdir demo
	@.venv/bin/python scripts/score_demo.py demo

.tools/bin/chromium:
	@scripts/setup-chromium.sh

test: setup .tools/bin/nextflow-25.04 .tools/bin/chromium
	$(PYTEST) -m 'not slow and not deploy'

test-slow: setup .tools/bin/nextflow-25.04 .tools/bin/chromium
	$(PYTEST) -m slow

images:
	@scripts/build-images.sh

.tools/bin/podman:
	@scripts/setup-podman.sh

.tools/bin/actionlint .tools/bin/apptainer .tools/bin/grpcurl:
	@scripts/setup-from-conda.sh $(@F)

# One worker builds and runs the images, while the other does the rest.
test-deploy: setup .tools/bin/podman .tools/bin/actionlint .tools/bin/apptainer .tools/bin/grpcurl
	@scripts/setup-slurm.sh
	.tools/bin/actionlint .github/workflows/*.yml
	$(PYTEST) --no-loadscope-reorder -m deploy --durations 12

.tools/bin/buf:
	@scripts/setup-buf.sh

lint: python .tools/bin/buf
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	.tools/bin/buf lint proto

# uv.lock would record the registry's host, so the lock is a requirements file.
lock:
	$$(scripts/find-uv.sh) pip compile --quiet pyproject.toml --all-extras --group dev --universal \
		--python-version 3.11 --no-header --no-annotate --output-file requirements/dev.txt
	.venv/bin/python scripts/lock_conda.py
