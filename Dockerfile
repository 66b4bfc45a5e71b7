ARG RUST_IMAGE=rust:1.95-bookworm
ARG DEBIAN_IMAGE=debian:bookworm-slim
ARG POSTGRES_IMAGE=postgres:17-bookworm

FROM ${POSTGRES_IMAGE} AS postgres

# The manifests with empty sources, which stay the same until a dependency changes.
FROM ${RUST_IMAGE} AS manifests
WORKDIR /source
COPY . .
RUN find . -type f ! -name 'Cargo.*' ! -path './.cargo/*' -delete && find . -type d -empty -delete \
    && for crate in */Cargo.toml; do install -D /dev/null "${crate%/*}/src/lib.rs"; done

FROM ${RUST_IMAGE} AS build
WORKDIR /source
COPY --from=manifests /source .
RUN cargo build --release --locked
COPY . .
# Cargo goes by the times of files, and the empty ones were newer.
RUN touch ./*/src/lib.rs && cargo build --release --locked && mv target/release/glovebox /

FROM ${DEBIAN_IMAGE} AS system
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/*

FROM system AS server
RUN useradd --uid 10001 --home-dir /data glovebox && install -d -o glovebox -g glovebox -m 700 /data
COPY docker/make-secrets /usr/local/bin/
COPY --from=build /glovebox /usr/local/bin/
ENV GLOVEBOX_DATA_DIR=/data
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["glovebox"]
CMD ["serve", "--listen", "0.0.0.0:8080"]

# What each sandbox starts from.
FROM system AS sandbox-base
ARG SANDBOX_PACKAGES
# A sandbox has no other user to switch to.
RUN echo 'APT::Sandbox::User "root";' >/etc/apt/apt.conf.d/90sandbox \
    && apt-get update && apt-get install -y --no-install-recommends \
        bind9-dnsutils file iproute2 jq less netcat-openbsd openssl postgresql-client procps python3 ripgrep sqlite3 \
        unzip wget xz-utils ${SANDBOX_PACKAGES} \
    && rm -rf /var/lib/apt/lists/*

FROM system AS sandbox-pod
RUN apt-get update && apt-get install -y --no-install-recommends mount util-linux && rm -rf /var/lib/apt/lists/*
# The user that the host runs as is root in the sandbox, which can thus change its system without a copy being made.
COPY --from=sandbox-base --chown=10001:10001 / /base
COPY docker/sandbox-pod /usr/local/bin/
COPY --from=build /glovebox /usr/local/bin/
ENTRYPOINT ["sandbox-pod"]

FROM sandbox-base AS sandbox-archive
# The host unpacks this into its volume, because a container's own root cannot be an overlay's writable base.
RUN tar -c -f /base.tar -C / --exclude=./base.tar --exclude='./proc/*' --exclude='./sys/*' --exclude='./dev/*' . || [ $? = 1 ]

FROM system AS sandbox-host
COPY --from=sandbox-archive /base.tar /
COPY docker/sandbox-host /usr/local/bin/
COPY --from=build /glovebox /usr/local/bin/
ENTRYPOINT ["sandbox-host"]
