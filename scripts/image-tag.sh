#!/usr/bin/env bash
# Usage: image-tag.sh [IMAGE]
# Prints a digest of all that goes into one image, or into all five. modules/platform.nf computes the same one.
set -euo pipefail
cd "$(dirname "$0")/.."

{
    ls containers/{Dockerfile,*.py,*.sh} pyproject.toml requirements/{dev,conda-*}.txt
    containers/sources.sh "$@" | sed 's,^,services/fateflow/,'
} | tr '\n' '\0' | xargs -0 shasum -a 256 | LC_ALL=C sort | shasum -a 256 | cut -c1-12
