# Usage: mirror_checkpoints s3|az ADDRESS NAME
# Fills ./checkpoints from the archive ADDRESS/NAME, and keeps that up to date until this shell ends. A transfer that
# fails costs only the save.
mirror_checkpoints() {
    mkdir -p checkpoints
    ("nxf_$1_download" "$2/$3" earlier.tar && tar -xf earlier.tar) >mirror.log 2>&1 || true
    saves() { find checkpoints -type f ! -name '*.partial' ! -name '*.tmp' "$@"; }
    local sent=$(saves -printf '%p %T@\n') last=
    (
        set +e
        while [ -z "$last" ]; do
            sleep 1
            if [ -e mirror.stop ] || ! kill -0 $$; then last=yes; fi
            if [ "$sent" != "$(saves -printf '%p %T@\n')" ]; then
                sent=$(saves -printf '%p %T@\n')
                saves | tar -cf "$3" --files-from - && "nxf_$1_upload" "$3" "$2" ||
                    echo "The checkpoint did not reach $2. See mirror.log." >&3
            fi
        done
    ) 3>&2 >>mirror.log 2>&1 &
    trap 'touch mirror.stop; wait' EXIT
}
