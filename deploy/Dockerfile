# From the root of the checkout: docker build --file deploy/Dockerfile --tag kafkatap:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
ARG KAFKATAP_REVISION=unknown
RUN cargo build --release --locked --package kafkatap

FROM debian:bookworm-slim
COPY --from=build /src/target/release/kafkatap /usr/bin/kafkatap
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/kafkatap/
# Container runtimes give added capabilities only to user 0. Drop all but BPF, PERFMON and NET_RAW.
EXPOSE 10092
ENTRYPOINT ["/usr/bin/kafkatap"]
CMD ["run"]
