# docker build --tag REGISTRY/page-views:0.1.0 .
FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked --features s3,tls && cp target/release/page-views /job

# It has glibc, OpenSSL and zlib for Kafka, and the root certificates that cloud storage needs.
FROM gcr.io/distroless/cc-debian13
COPY --from=build /job /usr/local/bin/job
USER 65532:65532
# The binary itself, with no shell around it: it gets `spec.job.args` and SIGTERM.
ENTRYPOINT ["/usr/local/bin/job"]
