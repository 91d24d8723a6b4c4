#!/usr/bin/env bash
# Writes, for each layer of the images, the locked Python packages that it adds to those below it.
set -euo pipefail
export LC_ALL=C
mkdir layers
echo scvelo >unused.in # It is for notebooks. No step imports it.

needs() {
    uv pip compile --quiet --no-header --no-annotate pyproject.toml --constraint dev.txt --excludes unused.in \
        "${@/#/--extra=}" | sort >"$1.txt"
}
in_all() {
    sort "$@" | uniq --count | awk -v files=$# '$1 == files { print $2 }'
}

needs pipeline prepare report
needs downstream mofa
for service in fit uncertainty spatial; do needs $service; done

in_all {pipeline,fit,downstream,spatial,uncertainty}.txt >layers/common.txt
in_all {pipeline,fit,downstream,spatial}.txt >with-torch.txt
# PyPI's torch is the CUDA build.
cuda='^(torch|triton|nvidia-.*|cuda-.*)=='
grep -E "$cuda" with-torch.txt >layers/cuda.txt
comm -23 with-torch.txt layers/common.txt | grep -Ev "$cuda" >layers/torch.txt
comm -23 uncertainty.txt layers/common.txt >layers/uncertainty.txt
for image in pipeline fit downstream spatial; do
    comm -23 $image.txt with-torch.txt >layers/$image.txt
done
