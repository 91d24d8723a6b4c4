# The four services, behind TLS and one token. docs/deploy.md says how to make the secrets and start them.
#   FATEFLOW_SECRETS   a folder with token, server.crt, server.key and ca.crt. A certificate must also name localhost and fit.
#   FATEFLOW_USER      the servers' uid:gid, which must be able to read those. Under rootless Podman, 0:0.
#   FATEFLOW_BIND      the address to publish the ports on (default: 0.0.0.0)
#   FIT_PORT, DOWNSTREAM_PORT, UNCERTAINTY_PORT, SPATIAL_PORT, and REGISTRY as for `make images`
# Each service keeps its store in a volume, and fetches a fit's files from the fit service. Add limits, such as
# --max-store-gb, to a service's command.

x-service: &service
  user: ${FATEFLOW_USER:?Set it to the uid:gid that can read the secrets}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 1m
  secrets: [server.crt, server.key, ca.crt, token]
  environment:
    FATEFLOW_CA_FILE: /run/secrets/ca.crt
  healthcheck:
    test: [CMD, fateflow, health, "localhost:50051"]
    interval: 30s
    timeout: 30s
    start_period: 1m
  entrypoint:
    - fateflow
    - serve
    - --listen=0.0.0.0:50051
    - --store=/opt/fateflow/store
    - --tls-cert=/run/secrets/server.crt
    - --tls-key=/run/secrets/server.key
    - --ca-file=/run/secrets/ca.crt
    - --token-file=/run/secrets/token

services:
  fit:
    <<: *service
    image: ${REGISTRY:-localhost}/fateflow-fit:${FATEFLOW_TAG:?Set it to the output of scripts/image-tag.sh}-cpu
    command: [fit]
    ports: ["${FATEFLOW_BIND:-0.0.0.0}:${FIT_PORT:-50051}:50051"]
    volumes: ["fit:/opt/fateflow/store"]
  downstream:
    <<: *service
    image: ${REGISTRY:-localhost}/fateflow-downstream:${FATEFLOW_TAG}-cpu
    command: [downstream, "--peer=fit:50051"]
    ports: ["${FATEFLOW_BIND:-0.0.0.0}:${DOWNSTREAM_PORT:-50052}:50051"]
    volumes: ["downstream:/opt/fateflow/store"]
  uncertainty:
    <<: *service
    image: ${REGISTRY:-localhost}/fateflow-uncertainty:${FATEFLOW_TAG}-cpu
    command: [uncertainty, "--peer=fit:50051"]
    ports: ["${FATEFLOW_BIND:-0.0.0.0}:${UNCERTAINTY_PORT:-50053}:50051"]
    volumes: ["uncertainty:/opt/fateflow/store"]
  spatial:
    <<: *service
    image: ${REGISTRY:-localhost}/fateflow-spatial:${FATEFLOW_TAG}-cpu
    command: [spatial, "--peer=fit:50051"]
    ports: ["${FATEFLOW_BIND:-0.0.0.0}:${SPATIAL_PORT:-50054}:50051"]
    volumes: ["spatial:/opt/fateflow/store"]

volumes:
  fit: {}
  downstream: {}
  uncertainty: {}
  spatial: {}

secrets:
  server.crt:
    file: ${FATEFLOW_SECRETS:?Set it to the folder of secrets}/server.crt
  server.key:
    file: ${FATEFLOW_SECRETS}/server.key
  ca.crt:
    file: ${FATEFLOW_SECRETS}/ca.crt
  token:
    file: ${FATEFLOW_SECRETS}/token
