name: Pull request

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: mamba-org/setup-micromamba@v2
      - name: Install promtool, and allow the network namespaces in which cloudflared runs
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends prometheus
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  pods:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: mamba-org/setup-micromamba@v2
      - run: kind create cluster --name flaregate --wait 2m
      - run: make test-cluster DISPOSABLE_CONTEXT=kind-flaregate
