# NOT RUN: this image has not been built, and no test covers it.
#
#   docker build -f deploy/Dockerfile -t mm .
#   docker run -e MM_TOKEN -p 127.0.0.1:8700:8700 -v "$PWD/agent.yaml:/etc/mm/agent.yaml:ro" mm

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY crates crates
COPY sdk/rust sdk/rust
RUN cargo build --locked --release -p mm

# Tools and hooks need `sh`. Add the programs that yours run.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home mm \
    && install -d -o mm -g mm /srv/work
COPY --from=build /src/target/release/mm /usr/local/bin/mm
USER 10001
WORKDIR /srv/work
EXPOSE 8700
# With no shell or init above mm, no other process holds the token where a tool could read it.
ENTRYPOINT ["mm"]
CMD ["-acp", "-listen", "0.0.0.0:8700", "-config", "/etc/mm/agent.yaml"]
