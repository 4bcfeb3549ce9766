# muster for Argo CD's sidecar and for CI. From the root of the repo:
#   docker build --file deploy/Dockerfile --tag example.com/muster:0.1.0 .

FROM rust:1.95-alpine AS build
# ring and mimalloc hold C code.
RUN apk add --no-cache gcc musl-dev
WORKDIR /muster
# Not only src: the binary embeds fixtures/rules.
COPY . .
RUN cargo build --release --locked

FROM alpine:3.23
# For `plan --base` in CI. The plugin does not use it.
RUN apk add --no-cache git
COPY --from=build /muster/target/release/muster /usr/local/bin/muster
COPY deploy/argocd/plugin.yaml /home/argocd/cmp-server/config/plugin.yaml
# The user that Argo CD requires of a sidecar.
USER 999
CMD ["muster", "--help"]
