#!/usr/bin/env bash
# Copies the installation in /code once for each image, with only the source that the image holds.
set -euo pipefail

package=lib/python3.11/site-packages/fateflow
rm -rf /code/$package /code/$package-*.dist-info/{RECORD,uv_*}
for image in pipeline fit downstream uncertainty spatial; do
    mkdir -p /images/$image/$package
    cp -R /code/. /images/$image
    ./sources.sh $image | tar --create --directory services/fateflow --files-from - |
        tar --extract --no-same-owner --directory /images/$image/$package
    # By hash, so that the same source gives the same layer.
    python -m compileall -q --invalidation-mode unchecked-hash -s /images/$image -p /opt/fateflow /images/$image/lib
    chmod -R a+rX /images/$image
    # A volume mounted here takes this mode, so that a server of any uid can write there.
    mkdir -m 1777 /images/$image/store
done
