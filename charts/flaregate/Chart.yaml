apiVersion: v2
name: flaregate
description: Publishes Kubernetes services through Cloudflare Tunnel, DNS and Access, driven by Gateway API
type: application
version: 0.1.0
appVersion: 0.1.0
# Webhook matchConditions are stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [cloudflare, tunnel, dns, access, gateway-api]
