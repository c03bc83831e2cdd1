#!/usr/bin/env bash
# A RUSTC_WORKSPACE_WRAPPER that links binaries statically. Unlike RUSTFLAGS, it reuses the compiled dependencies.
# Not sh, which would drop the variables with a hyphen in their name that tell tests where the binaries are.
exec "$@" ${CARGO_BIN_NAME:+-Ctarget-feature=+crt-static}
