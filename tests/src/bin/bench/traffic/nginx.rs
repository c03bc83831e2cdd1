//! nginx as the backend, and as the reverse proxy to beat.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;
use flaregate_tests::sandbox::Scope;

use super::sites::Sites;

/// What is asked for under a site's prefix. The first is answered with 1 KiB, and the others are files.
pub const SMALL: &str = "items?page=2";
pub const MEBIBYTE: &str = "mebibyte";
pub const HUGE: &str = "huge";

/// Makes `command` one nginx process, with `http` in its block of that name.
pub fn configure(command: &mut Command, scope: &Scope, name: &str, http: &str) -> Result<()> {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path tmp;"));
    let config = format!(
        "daemon off; master_process off; pid {name}.pid; error_log stderr; events {{ worker_connections 4096; }}
         http {{ access_log off; keepalive_requests 1000000000; server_names_hash_max_size 65536; {} {http} }}",
        temporary.join(" "),
    );
    let file = scope.write(format!("{name}.conf"), config)?;
    command.args(["-e", "stderr", "-p"]).arg(scope.folder()).arg("-c").arg(file);
    Ok(())
}

pub fn backend(scope: &Scope, address: SocketAddr, sites: Sites) -> Result<String> {
    fs::create_dir_all(scope.folder().join("api"))?;
    for (name, length) in [(MEBIBYTE, 1 << 20), (HUGE, 1 << 30)] {
        File::create(scope.folder().join("api").join(name))?.set_len(length)?;
    }
    let (protocol, body) = (if let Sites::Grpc = sites { "http2" } else { "" }, "x".repeat(1024));
    Ok(format!(
        "server {{ listen {address} {protocol} backlog=4096; sendfile on; root .;
           location / {{ return 200 {body}; }} location /api/{MEBIBYTE} {{}} location /api/{HUGE} {{}} }}"
    ))
}

/// It keeps its connections, has buffers of the proxy's size, and spools nothing to disk.
pub fn reverse_proxy(address: SocketAddr, sites: Sites, backend: SocketAddr) -> String {
    let pass = if let Sites::Grpc = sites { "grpc_pass grpc://backend" } else { "proxy_pass http://backend" };
    let servers = sites.each().map(|(host, prefix)| {
        format!("server {{ listen {address}; server_name {host}; location {prefix} {{ {pass}; }} }}\n")
    });
    format!(
        "upstream backend {{ server {backend}; keepalive 256; keepalive_requests 1000000000; }}
         proxy_http_version 1.1; proxy_set_header Connection ''; proxy_set_header Host $http_host;
         proxy_buffers 4 64k; proxy_max_temp_file_size 0; {}",
        servers.collect::<String>()
    )
}
