.DEFAULT_GOAL := help
.PHONY: help build demo sandbox test test-images load-images test-cluster conformance test-live lint check-cert-manager bench fuzz crds dist

HOST = $(shell rustc --print host-tuple)
TARGET_DIR = $(or $(CARGO_TARGET_DIR),target)
CA_ROOTS ?= /etc/ssl/certs/ca-certificates.crt
# Takes an image archive's path, and puts the image on the cluster's nodes.
LOAD_IMAGE ?= kind load image-archive --name $(DISPOSABLE_CONTEXT:kind-%=%)
STATIC = RUSTC_WORKSPACE_WRAPPER='$(CURDIR)/tests/images/static-rustc.sh'
# As the sandbox runs it, so that both use the same compiled packages.
GO = GOTOOLCHAIN=auto CGO_ENABLED=0 go
GO_MODULES = tests/edge tests/conformance
SANDBOX = cargo run --quiet --bin sandbox --

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-20s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the debug binaries
	cargo build --workspace

demo: build ## Publish examples/ on a local API server, visit them through the real cloudflared, then clean up
	@$(SANDBOX) demo

sandbox: build ## Run the demo, and stay up for your own kubectl
	@$(SANDBOX) up

test: build ## Run every test
	@test -n "$$CLOUDFLARE_OPENAPI" || echo "Calls are not checked against Cloudflare's API description: set CLOUDFLARE_OPENAPI." >&2
	cargo test --workspace

test-images: ## Build the images of the product, the stand-ins and cloudflared (Linux, with Docker or Buildah)
	tests/images/build.sh

load-images:
	@test "$$(kubectl config current-context)" = '$(DISPOSABLE_CONTEXT)' -a -n '$(DISPOSABLE_CONTEXT)' || { \
		echo "This replaces flaregate and its objects in the current context. If that cluster is disposable, run"; \
		echo "  make $(MAKECMDGOALS) DISPOSABLE_CONTEXT=NAME_OF_THAT_CONTEXT"; exit 2; } >&2
	$(MAKE) test-images
	for image in $(TARGET_DIR)/images/*.tar; do $(LOAD_IMAGE) "$$image" || exit; done

test-cluster: load-images ## Test the chart with real pods, in the current context, which DISPOSABLE_CONTEXT must name
	$(STATIC) cargo test --workspace --test cluster -- --test-threads=1 --show-output

conformance: export WITH_SUITE_BACKEND = yes
conformance: load-images ## Run Gateway API's conformance suite there, and rewrite its report (needs Go)
	SETUP='$(abspath $(TARGET_DIR))/debug/conformance-setup' tests/conformance/run.sh $(SUITE_FLAGS)

test-live: ## Check the client against Cloudflare, with the token, account and scratch zone of docs/contributing/testing.md
	CLOUDFLARE_API_URL="$${CLOUDFLARE_API_URL:-https://api.cloudflare.com/client/v4}" cargo run --quiet --bin contract

lint: ## Run rustfmt, clippy, gofmt, go vet, shellcheck, helm lint and the alert rules' tests
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- --deny warnings
	cargo clippy --workspace --test cluster -- --deny warnings
	@unformatted=$$(gofmt -l $(GO_MODULES)) && test -z "$$unformatted" || { echo "Run gofmt -w on: $$unformatted" >&2; exit 1; }
	for module in $(GO_MODULES); do $(GO) -C $$module vet -trimpath ./... || exit; done
	shellcheck .ci/run certs/*.sh tests/*/*.sh
	helm lint --strict charts/flaregate
	promtool check rules charts/flaregate/monitoring/alerts.yaml
	promtool test rules tests/alerts/*.yaml

check-cert-manager: build ## Check the chart and certs/ against the CRDs in the folder CERT_MANAGER_CRDS
	@$(SANDBOX) check-cert-manager

bench: ## Run the benchmarks on a release build
	cargo build --release --workspace
	cargo run --release --bin bench

fuzz: ## Fuzz the parsers, for three minutes each
	tests/fuzz/run.sh

crds: ## Rewrite the generated files
	UPDATE_GENERATED=1 cargo test --workspace --lib generated

# With an explicit --target, the flag spares the proc macros, which cannot be static.
dist: ## Put static binaries in dist/, for the Dockerfile's FILES=prebuilt (Linux only)
	RUSTFLAGS='-C target-feature=+crt-static' cargo build --release --locked --target $(HOST) \
		--package flaregate-operator --package flaregate-webhook --package flaregate-proxy
	mkdir -p dist
	install -m 755 $(addprefix $(TARGET_DIR)/$(HOST)/release/flaregate-,operator webhook proxy) dist/
	install -m 644 $(CA_ROOTS) dist/ca-certificates.crt
