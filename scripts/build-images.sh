#!/usr/bin/env bash
# Builds the images that the pipeline looks for. `make images` takes the same variables:
#   REGISTRY, PUSH=1   their names' start (default: localhost), and to push them there
#   DEVICE             cpu, or cuda for the three that -profile gpu uses
#   ENGINE             podman or docker
#   CA_BUNDLE          a file of certificates, for a network that inspects TLS
# Arguments go to the engine's build command. For a mirror of debian and mambaorg/micromamba, give --build-arg
# BASE_IMAGE=... and MICROMAMBA_IMAGE=... Podman finds the second only if unqualified-search-registries lists Docker Hub.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/tools.sh

device=${DEVICE:-cpu}
case $device in
cpu) images=(pipeline fit downstream uncertainty spatial) ;;
cuda) images=(pipeline fit spatial) ;; # No other step uses a GPU.
*) fail "DEVICE is '$device'. Set it to cpu or cuda" ;;
esac
engine=${ENGINE:-$(command -v podman || command -v docker)} || fail "Install Podman or Docker"
checkout=$(scripts/image-tag.sh)

for image in "${images[@]}"; do
    repository=${REGISTRY:-localhost}/fateflow-$image
    name=$repository:$(scripts/image-tag.sh "$image")-$device
    "$engine" image inspect "$name" >/dev/null 2>&1 ||
        "$engine" build --file containers/Dockerfile --target "$image" --tag "$name" --build-arg "DEVICE=$device" \
            ${CA_BUNDLE:+--secret "id=ca,src=$CA_BUNDLE"} "$@" .
    # One more tag, which the five share, for compose.yaml.
    "$engine" tag "$name" "$repository:$checkout-$device"
    if [ -n "${PUSH:-}" ]; then
        "$engine" push "$name"
        "$engine" push "$repository:$checkout-$device"
    fi
    echo "$name"
done
