//! The flaregate operator: Cloudflare Tunnel, DNS and Access from Gateway API.
