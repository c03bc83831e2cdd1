.DEFAULT_GOAL := help
.PHONY: help build demo sandbox test lint check-cert-manager bench crds dist

HOST = $(shell rustc --print host-tuple)
TARGET_DIR = $(or $(CARGO_TARGET_DIR),target)
CA_ROOTS ?= /etc/ssl/certs/ca-certificates.crt
SANDBOX = cargo run --quiet --bin sandbox --

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-20s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the debug binaries
	cargo build --workspace

demo: build ## Refuse mistakes and publish examples/ on a local API server, then clean up
	@$(SANDBOX) demo

sandbox: build ## Run the demo, and stay up for your own kubectl
	@$(SANDBOX) up

test: build ## Run every test
	cargo test --workspace

lint: ## Run rustfmt, clippy, shellcheck and helm lint
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- --deny warnings
	shellcheck .ci/run certs/*.sh
	helm lint --strict charts/flaregate

check-cert-manager: build ## Check the chart and certs/ against the CRDs in the folder CERT_MANAGER_CRDS
	@$(SANDBOX) check-cert-manager

bench: ## Run the benchmarks on a release build
	cargo build --release --workspace
	cargo run --release --bin bench

crds: ## Rewrite the generated files
	UPDATE_GENERATED=1 cargo test --workspace --lib generated

# With an explicit --target, the flag spares the proc macros, which cannot be static.
dist: ## Put static binaries in dist/, for the Dockerfile's FILES=prebuilt (Linux only)
	RUSTFLAGS='-C target-feature=+crt-static' cargo build --release --locked --target $(HOST) \
		--package flaregate-operator --package flaregate-webhook --package flaregate-proxy
	mkdir -p dist
	install -m 755 $(addprefix $(TARGET_DIR)/$(HOST)/release/flaregate-,operator webhook proxy) dist/
	install -m 644 $(CA_ROOTS) dist/ca-certificates.crt
