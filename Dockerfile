# One image with the three binaries, statically linked, and the CA roots for Cloudflare's API.
#
#   docker build -t REGISTRY/flaregate:0.1.0 .
#
# With --build-arg FILES=prebuilt nothing is pulled or compiled: the files come from dist/, which `make dist` fills.
ARG FILES=compiled

FROM docker.io/library/rust:1.95-alpine AS build
RUN apk add --no-cache ca-certificates make musl-dev
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target,sharing=locked \
    make dist

FROM scratch AS compiled
COPY --from=build /src/dist/ /

FROM scratch AS prebuilt
COPY dist/ /

FROM ${FILES} AS files

FROM scratch
LABEL org.opencontainers.image.title=flaregate \
      org.opencontainers.image.licenses=Apache-2.0
COPY --from=files /ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=files /flaregate-operator /flaregate-webhook /flaregate-proxy /
USER 65532:65532
ENTRYPOINT ["/flaregate-operator"]
