# From the repository's root: docker build -f deploy/Dockerfile -t schemagate .

# Both stages are one Debian release, because the binary links that release's OpenSSL and zlib.
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY scripts/setup scripts/
RUN scripts/setup build
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin schemagate \
    && install --strip target/release/schemagate /usr/local/bin/

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /nonexistent --shell /usr/sbin/nologin schemagate \
    && install -d -o schemagate -g schemagate /var/lib/schemagate
COPY --from=build /usr/local/bin/schemagate /usr/local/bin/
COPY LICENSE /usr/share/doc/schemagate/

# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
# Makes /var/lib/schemagate the default state_dir.
ENV XDG_STATE_HOME=/var/lib
VOLUME /var/lib/schemagate
# Every command finds proxy.toml here.
WORKDIR /etc/schemagate
ENTRYPOINT ["schemagate"]
CMD ["run"]
