# From the top of a checkout: docker build -f docs/deploy/Dockerfile -t mcmctl:0.2.0 .
FROM rust:1.95-slim-bookworm AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
COPY completions completions
COPY docs/deploy docs/deploy
COPY src src
COPY tests tests
RUN cargo build --locked --release --bin mcmctl

FROM debian:bookworm-slim
# sh, curl and jq are for --check, --verify and --notify. Debian drops old versions, so a pinned one would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl jq \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /build/target/release/mcmctl /usr/local/bin/mcmctl
USER 65532:65532
ENTRYPOINT ["mcmctl"]
