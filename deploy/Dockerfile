# From the checkout: docker build -f deploy/Dockerfile -t fairgate .
ARG BASE=python:3.11-slim-bookworm

FROM $BASE AS build
COPY . /source
RUN python3 -m venv /opt/fairgate \
    && /opt/fairgate/bin/pip install --no-cache-dir --constraint /source/requirements.lock "/source[production]"

FROM $BASE
COPY --from=build /opt/fairgate /opt/fairgate
RUN useradd --uid 10001 --create-home fairgate \
    && install --directory --owner fairgate --mode 700 /workspace /workspace/store /data
ENV PATH=/opt/fairgate/bin:$PATH \
    DO_NOT_TRACK=1 \
    GX_ANALYTICS_ENABLED=false \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_ANALYTICS_ENABLED=false
USER 10001
WORKDIR /workspace
CMD ["fairgate", "--help"]
