# muster for Argo CD's sidecar and for CI. From the root of the repo:
#   docker build --file deploy/Dockerfile --tag example.com/muster:0.2.0 .

FROM rust:1.95-alpine AS build
# ring and mimalloc hold C code.
RUN apk add --no-cache gcc musl-dev
WORKDIR /muster
# Not only src: the binary embeds fixtures/rules.
COPY . .
RUN cargo build --profile dist --locked

FROM alpine:3.23
# kustomize and helm build overlays and charts. git serves `--base` in CI, where the checkout may belong to root.
RUN apk add --no-cache git helm kustomize && git config --system safe.directory '*'
# The user has no home, and the sidecar can write only to /tmp.
ENV HELM_CACHE_HOME=/tmp/helm/cache HELM_CONFIG_HOME=/tmp/helm/config HELM_DATA_HOME=/tmp/helm/data
COPY --from=build /muster/target/dist/muster /usr/local/bin/muster
COPY deploy/argocd/plugin.yaml /home/argocd/cmp-server/config/plugin.yaml
# The user that Argo CD requires of a sidecar.
USER 999
CMD ["muster", "--help"]
