# The five images, as targets: pipeline, fit, downstream, uncertainty and spatial. `make images` builds and tags them.
#
#   common -+-> uncertainty
#           +-> torch -> pipeline, fit, downstream, spatial
#
# The source comes last, so that an edit reinstalls no dependency. Steps that download take an optional secret, `ca`:
# the CA bundle of a network that inspects TLS.

ARG BASE_IMAGE=debian:bookworm-slim
ARG MICROMAMBA_IMAGE=mambaorg/micromamba:2.3.2
ARG DEVICE=cpu

FROM ${MICROMAMBA_IMAGE} AS micromamba

FROM ${BASE_IMAGE} AS system
# Nextflow needs ps.
RUN apt-get update -qq && apt-get install -qq --no-install-recommends ca-certificates procps >/dev/null \
    && apt-get clean && rm -rf /var/lib/apt/lists/*
# A uid may have no name, and torch looks for one.
ENV PATH=/opt/fateflow/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    LANG=C.UTF-8 USER=fateflow PYTHONNOUSERSITE=1

# The installers. Other stages mount them, so no image holds them.
FROM system AS tools
COPY --from=micromamba /bin/micromamba /tools/micromamba
COPY containers/install.sh /tools/
RUN --mount=type=secret,id=ca,target=/tmp/ca /tools/install.sh uv

FROM system AS python
# Podman 4 has a stage ready to mount only if something is copied from it.
COPY --from=tools /tools/install.sh /opt/fateflow/lock/
COPY requirements/conda-python.txt /opt/fateflow/lock/
RUN --mount=type=bind,from=tools,source=/tools,target=/tmp/tools --mount=type=secret,id=ca,target=/tmp/ca \
    /tmp/tools/install.sh conda conda-python

FROM python AS lock
WORKDIR /build
COPY pyproject.toml requirements/dev.txt containers/split-lock.sh ./
RUN --mount=type=bind,from=tools,source=/tools,target=/tmp/tools --mount=type=secret,id=ca,target=/tmp/ca \
    /tmp/tools/install.sh run ./split-lock.sh

FROM python AS code
WORKDIR /build
COPY pyproject.toml ./
COPY services services
RUN --mount=type=bind,from=tools,source=/tools,target=/tmp/tools --mount=type=secret,id=ca,target=/tmp/ca \
    touch README.md && /tmp/tools/install.sh run uv pip install --quiet --no-deps --prefix /code .
COPY containers/sitecustomize.py /code/lib/python3.11/site-packages/
COPY containers/warm.sh /code/
COPY containers/sources.sh containers/split-code.sh ./
RUN ./split-code.sh

FROM python AS common
COPY --from=lock /build/layers/common.txt /opt/fateflow/lock/
RUN --mount=type=bind,from=tools,source=/tools,target=/tmp/tools --mount=type=secret,id=ca,target=/tmp/ca \
    /tmp/tools/install.sh pip common && /tmp/tools/install.sh bytecode

FROM common AS torch-cpu
COPY requirements/conda-torch.txt /opt/fateflow/lock/
RUN --mount=type=bind,from=tools,source=/tools,target=/tmp/tools --mount=type=secret,id=ca,target=/tmp/ca \
    /tmp/tools/install.sh conda conda-torch

FROM common AS torch-cuda
COPY --from=lock /build/layers/cuda.txt /opt/fateflow/lock/
RUN --mount=type=bind,from=tools,source=/tools,target=/tmp/tools --mount=type=secret,id=ca,target=/tmp/ca \
    /tmp/tools/install.sh pip cuda
# Google Batch and GKE mount the driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM torch-${DEVICE} AS torch
COPY --from=lock /build/layers/torch.txt /opt/fateflow/lock/
RUN --mount=type=bind,from=tools,source=/tools,target=/tmp/tools --mount=type=secret,id=ca,target=/tmp/ca \
    /tmp/tools/install.sh pip torch && /tmp/tools/install.sh bytecode

FROM torch AS pipeline
RUN apt-get update -qq && apt-get install -qq --no-install-recommends rna-star >/dev/null \
    && apt-get clean && rm -rf /var/lib/apt/lists/*
COPY --from=lock /build/layers/pipeline.txt /opt/fateflow/lock/
RUN --mount=type=bind,from=tools,source=/tools,target=/tmp/tools --mount=type=secret,id=ca,target=/tmp/ca \
    /tmp/tools/install.sh pip pipeline
# `fateflow versions` runs here, and reports on the other images too.
COPY --from=lock /build/layers /opt/fateflow/lock
ENV FATEFLOW_LOCK=/opt/fateflow/lock
COPY --from=code /images/pipeline /opt/fateflow
RUN /opt/fateflow/warm.sh pipeline

FROM torch AS fit
COPY --from=lock /build/layers/fit.txt /opt/fateflow/lock/
RUN --mount=type=bind,from=tools,source=/tools,target=/tmp/tools --mount=type=secret,id=ca,target=/tmp/ca \
    /tmp/tools/install.sh pip fit
COPY --from=code /images/fit /opt/fateflow
COPY --from=pipeline /opt/fateflow/sample /opt/fateflow/sample
RUN /opt/fateflow/warm.sh fit
CMD ["fateflow", "serve", "fit"]

FROM torch AS downstream
COPY --from=lock /build/layers/downstream.txt /opt/fateflow/lock/
RUN --mount=type=bind,from=tools,source=/tools,target=/tmp/tools --mount=type=secret,id=ca,target=/tmp/ca \
    /tmp/tools/install.sh pip downstream
COPY --from=code /images/downstream /opt/fateflow
COPY --from=fit /opt/fateflow/sample /opt/fateflow/sample
RUN /opt/fateflow/warm.sh downstream
CMD ["fateflow", "serve", "downstream"]

FROM common AS uncertainty
COPY --from=lock /build/layers/uncertainty.txt /opt/fateflow/lock/
RUN --mount=type=bind,from=tools,source=/tools,target=/tmp/tools --mount=type=secret,id=ca,target=/tmp/ca \
    /tmp/tools/install.sh pip uncertainty
COPY --from=code /images/uncertainty /opt/fateflow
COPY --from=fit /opt/fateflow/sample /opt/fateflow/sample
RUN /opt/fateflow/warm.sh uncertainty
CMD ["fateflow", "serve", "uncertainty"]

FROM torch AS spatial
COPY --from=lock /build/layers/spatial.txt /opt/fateflow/lock/
RUN --mount=type=bind,from=tools,source=/tools,target=/tmp/tools --mount=type=secret,id=ca,target=/tmp/ca \
    /tmp/tools/install.sh pip spatial
COPY --from=code /images/spatial /opt/fateflow
COPY --from=fit /opt/fateflow/sample /opt/fateflow/sample
RUN /opt/fateflow/warm.sh spatial
CMD ["fateflow", "serve", "spatial"]
