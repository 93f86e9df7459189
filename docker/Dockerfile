# From the repository's root:
#   docker build -f docker/Dockerfile --target node -t gridids-node:0.1.0 .
#   docker build -f docker/Dockerfile --target detector -t gridids-detector:0.1.0 .
ARG BASE=python:3.14-slim-trixie

FROM ${BASE} AS wheel
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt
COPY . /source
RUN python3 -m venv /opt/gridids && /opt/gridids/bin/pip wheel --no-deps --wheel-dir /wheel /source

FROM wheel AS node-environment
RUN /opt/gridids/bin/pip install /wheel/*.whl && /opt/gridids/bin/gridids --version

FROM wheel AS detector-environment
RUN /opt/gridids/bin/pip install -r /source/docker/detector-requirements.txt \
 && /opt/gridids/bin/pip install --no-deps /wheel/*.whl && /opt/gridids/bin/gridids --version

FROM ${BASE} AS runtime
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends tshark \
 && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/gridids/bin:$PATH HOME=/tmp
USER 10001:10001
ENTRYPOINT ["gridids"]

# Mount a model at /model.gridids.
FROM runtime AS detector
COPY --from=detector-environment /opt/gridids /opt/gridids
HEALTHCHECK --interval=5m CMD ["python", "-c", "from gridids_flwr.detection import Detector; Detector.load('/model.gridids')"]
CMD ["detect", "/model.gridids", "-"]

# Mount a box's folder, with its keys, at /box.
FROM runtime AS node
COPY --from=node-environment /opt/gridids /opt/gridids
HEALTHCHECK --start-period=60s CMD ["gridids", "node", "/box", "--check"]
CMD ["node", "/box", "--stay"]
