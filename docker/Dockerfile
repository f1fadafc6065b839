# newt-yarn with its mini-cluster. Build it from the top of the repository: docker build -f docker/Dockerfile .
ARG BASE=debian:bookworm-slim
FROM ${BASE}

# The mini-cluster compiles a Java agent, so it needs the JDK.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates krb5-admin-server krb5-kdc krb5-user maven openjdk-17-jdk-headless procps python3-venv socat \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home newt \
    && install --directory --owner newt /opt/venv /opt/newt-yarn /cluster

USER newt
ENV HOME=/home/newt LANG=C.UTF-8 PATH=/opt/venv/bin:$PATH
WORKDIR /opt/newt-yarn

COPY --chown=newt requirements.lock .
RUN python3 -m venv /opt/venv && pip install --no-cache-dir --require-hashes --requirement requirements.lock

COPY --chown=newt . .
RUN pip install --no-cache-dir --no-deps --no-build-isolation --editable . \
    && python -c "from newt_yarn.clusters.minicluster import fetch; fetch()" \
    && rm -rf ~/.m2

ENTRYPOINT ["/opt/newt-yarn/docker/serve"]
