name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Make room for the environment and the images
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - name: Test, as root for Slurm and Podman
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq debian-archive-keyring
          sudo env "PATH=$PATH" .ci/run

  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        device: [cpu, cuda]
    steps:
      - uses: actions/checkout@v4
      - name: Make room for the images
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - name: Build and push
        env:
          # A repository variable: the host and a path, in lower case. Unset, the images are built and not pushed.
          REGISTRY: ${{ vars.REGISTRY }}
          # Secrets, for a registry other than GitHub's own.
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
          DEVICE: ${{ matrix.device }}
        run: |
          if [ -n "$REGISTRY" ]; then
            docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
          fi
          make images ENGINE=docker PUSH="${REGISTRY:+1}"
