#!/bin/sh
# A RUSTC_WORKSPACE_WRAPPER that links binaries statically. Unlike RUSTFLAGS, it reuses the compiled dependencies.
exec "$@" ${CARGO_BIN_NAME:+-Ctarget-feature=+crt-static}
