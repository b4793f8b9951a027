# From the repository's root:
#   docker build -f deploy/Dockerfile -t churnwatch-worker .
#   docker build -f deploy/Dockerfile -t churnwatch-tools --target tools .

FROM python:3.11-slim-bookworm AS base
# A generic CPU keeps the compiled code valid on hosts other than the one that built the image.
ENV PATH=/opt/venv/bin:$PATH \
    HOME=/tmp \
    PYTHONUNBUFFERED=1 \
    ORT_DISABLE_TELEMETRY=1 \
    NUMBA_CPU_NAME=generic \
    NUMBA_CACHE_DIR=/tmp/numba
RUN install -d -o 10001 -g 10001 /models /history
COPY --chmod=755 deploy/entrypoint.sh /opt/entrypoint.sh
ENTRYPOINT ["/opt/entrypoint.sh"]


FROM base AS build
ENV UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 UV_CONSTRAINT=/src/constraints.txt UV_PYTHON=/opt/venv/bin/python
WORKDIR /src
COPY pyproject.toml constraints.txt deploy/worker_requirements.py ./
# More packages for the worker, such as "tokenizers" for a complaint model with embeddings.
ARG EXTRA_PACKAGES=""
# hadolint ignore=DL3013,SC2086
RUN python -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir --constraint constraints.txt uv \
    && python -m venv --without-pip /opt/venv \
    && python worker_requirements.py > worker.txt \
    && /opt/uv/bin/uv pip install --requirements worker.txt $EXTRA_PACKAGES \
    && for package in numba pandas pyarrow; do rm -rf /opt/venv/lib/python*/site-packages/$package/tests; done
COPY . .
RUN /opt/uv/bin/uv pip install --no-deps .


FROM build AS build-tools
# The embedded demo trains, ingests and runs a worker, so it compiles the functions that they call.
WORKDIR /tmp
RUN /opt/uv/bin/uv pip install --requirements /src/pyproject.toml \
    && NUMBA_CACHE_DIR=/opt/numba-cache churnwatch demo --seconds 10 \
    && chmod -R a+rX /opt/numba-cache


# Every command, training included.
FROM base AS tools
COPY --from=build-tools /opt/venv /opt/venv
COPY --from=build-tools /opt/numba-cache /opt/numba-cache
USER 10001:10001
WORKDIR /tmp
CMD ["churnwatch", "--help"]


FROM base AS worker
COPY --from=build /opt/venv /opt/venv
COPY --from=build-tools /opt/numba-cache /opt/numba-cache
USER 10001:10001
WORKDIR /tmp
EXPOSE 8080
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/health/live', timeout=5)"]
CMD ["churnwatch", "worker", "--models", "/models", "--web", "0.0.0.0:8080", "--log-json"]
