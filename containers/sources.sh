#!/usr/bin/env bash
# Usage: sources.sh [IMAGE]
# Lists the files below services/fateflow that an image holds, or all of them. Run it from the repository's root.
set -euo pipefail
cd services/fateflow

find . -type f -not -path '*/__pycache__/*' -not -path '*/.*' | cut -c3- | awk -v image="${1:-}" '
    NR == FNR { if (!/^#/) { starts[++parts] = $1; $1 = ""; images[parts] = $0 " " }; next }
    {
        for (part = 1; part <= parts && index($0, starts[part]) != 1; part++);
        if (!image || part > parts || index(images[part], " " image " ")) print
    }' parts.txt -
