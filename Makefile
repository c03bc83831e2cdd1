.DEFAULT_GOAL := help
.PHONY: help build demo sandbox test test-images load-images test-cluster conformance test-live lint check-cert-manager bench fuzz crds
.PHONY: dist bench-dist release-archives release-publish release-assets test-release test-upgrade

HOST = $(shell rustc --print host-tuple)
TARGET_DIR = $(or $(CARGO_TARGET_DIR),target)
CA_ROOTS ?= /etc/ssl/certs/ca-certificates.crt
# Takes an image archive's path, and puts the image on the cluster's nodes.
LOAD_IMAGE ?= kind load image-archive --name $(DISPOSABLE_CONTEXT:kind-%=%)
STATIC = RUSTC_WORKSPACE_WRAPPER='$(CURDIR)/tests/images/static-rustc.sh'
# As the sandbox runs it, so that both use the same compiled packages.
GO = GOTOOLCHAIN=auto CGO_ENABLED=0 go
GO_MODULES = tests/edge tests/conformance
# A release is built for musl on Linux, such as x86_64-unknown-linux-musl.
DIST_TARGET ?= $(HOST)
DIST_BINARIES = kubectl-flaregate $(if $(findstring linux,$(DIST_TARGET)),flaregate-operator flaregate-webhook flaregate-proxy)
# With an explicit --target, the flag spares the proc macros, which cannot be static. musl is static without it.
DIST_BUILD = $(if $(findstring gnu,$(DIST_TARGET)),RUSTFLAGS='-C target-feature=+crt-static') \
	cargo build --profile dist --locked --target $(DIST_TARGET) --workspace --no-default-features
export ASSETS ?= $(TARGET_DIR)/assets
# The release from which test-upgrade starts.
PREVIOUS ?= 5a655bc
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

test-upgrade: load-images ## Upgrade there from the commit PREVIOUS, under requests and applies
	tests/images/previous.sh $(PREVIOUS)
	$(LOAD_IMAGE) $(TARGET_DIR)/previous/flaregate.tar
	PREVIOUS_CHART='$(abspath $(TARGET_DIR))/previous/source/charts/flaregate' $(STATIC) cargo test --workspace --test upgrade -- --show-output

test-release: load-images ## Publish what release-archives packed to a registry on loopback, and install it there
	$(STATIC) release/trial.sh

conformance: export WITH_SUITE_BACKEND = yes
conformance: load-images ## Run Gateway API's conformance suite there, and rewrite its report (needs Go)
	SETUP='$(abspath $(TARGET_DIR))/debug/conformance-setup' tests/conformance/run.sh $(SUITE_FLAGS)

test-live: ## Check the client against Cloudflare, with the token, account and scratch zone of docs/contributing/testing.md
	CLOUDFLARE_API_URL="$${CLOUDFLARE_API_URL:-https://api.cloudflare.com/client/v4}" cargo run --quiet --bin contract

lint: ## Run rustfmt, clippy, gofmt, go vet, shellcheck, actionlint, helm lint and the alert rules' tests
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- --deny warnings
	cargo clippy --workspace --test cluster --test upgrade -- --deny warnings
	@unformatted=$$(gofmt -l $(GO_MODULES)) && test -z "$$unformatted" || { echo "Run gofmt -w on: $$unformatted" >&2; exit 1; }
	for module in $(GO_MODULES); do $(GO) -C $$module vet -trimpath ./... || exit; done
	shellcheck .ci/run certs/*.sh release/*.sh tests/*/*.sh
	actionlint
	helm lint --strict charts/flaregate
	promtool check rules charts/flaregate/monitoring/alerts.yaml
	promtool test rules tests/alerts/*.yaml

check-cert-manager: build ## Check the chart and certs/ against the CRDs in the folder CERT_MANAGER_CRDS
	@$(SANDBOX) check-cert-manager

bench-dist: bench
bench: ## Run the benchmarks, or those in BENCHMARKS, on the binaries that ship for DIST_TARGET
	$(DIST_BUILD) $(addprefix --bin flaregate-,operator webhook proxy) --bin bench
	$(TARGET_DIR)/$(DIST_TARGET)/dist/bench $(BENCHMARKS)

fuzz: ## Fuzz the parsers, for three minutes each
	tests/fuzz/run.sh

crds: ## Rewrite the generated files
	UPDATE_GENERATED=1 cargo test --workspace --lib generated

dist: ## Put the binaries for DIST_TARGET in dist/: on Linux all four, static, and on macOS the plugin
	$(DIST_BUILD) $(addprefix --bin ,$(DIST_BINARIES))
	mkdir -p dist
	install -m 755 $(addprefix $(TARGET_DIR)/$(DIST_TARGET)/dist/,$(DIST_BINARIES)) dist/
	$(if $(findstring linux,$(DIST_TARGET)),install -m 644 $(CA_ROOTS) dist/ca-certificates.crt)

release-archives: dist ## Pack those binaries into the folder ASSETS
	release/archives.sh $(DIST_TARGET)

release-publish: ## Push the image and the chart to REGISTRY, such as ghcr.io/OWNER
	release/publish.sh

release-assets: ## Add plain manifests, the SBOM, Krew's manifest and checksums to ASSETS
	release/assets.sh
