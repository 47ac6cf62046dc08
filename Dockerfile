# One image for every Heliograph service: broker, node, Spark and Airflow.
FROM python:3.11-slim-bookworm

# curl is for the health checks, procps for Spark's scripts, and PostgreSQL's client for backups.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl openjdk-17-jre-headless postgresql-client procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 heliograph \
    && install --directory --owner heliograph /data /shared

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[all]"

USER heliograph
ENV HELIOGRAPH_HOME=/data
WORKDIR /data
# Fetched now, so that a container starts without a download.
RUN python -c "from gateway.local.java import broker_jars, connector_jars; broker_jars(); connector_jars()"

CMD ["heliograph", "node"]
