# The faultless object of each kind, to which a case with `create` applies its merge patch.
apiVersion: cfgate.io/v1alpha1
kind: CloudflareTunnel
metadata: {name: x, namespace: default}
spec:
  tunnel: {name: x}
  cloudflare: {accountId: 0123456789abcdef0123456789abcdef, secretRef: {name: cloudflare}}
---
apiVersion: cfgate.io/v1alpha1
kind: CloudflareDNS
metadata: {name: x, namespace: default}
spec:
  tunnelRef: {name: t}
  zones: [{name: example.dev}]
  source: {explicit: [{hostname: www.example.dev}]}
---
apiVersion: cfgate.io/v1alpha1
kind: CloudflareAccessPolicy
metadata: {name: x, namespace: default}
spec:
  cloudflareRef: {name: cloudflare, accountId: 0123456789abcdef0123456789abcdef}
  name: x
  include: [{email: {addresses: [me@example.com]}}]
---
apiVersion: cfgate.io/v1alpha1
kind: CloudflareAccessApplication
metadata: {name: x, namespace: default}
spec:
  targetRef: {kind: HTTPRoute, name: web}
  policyRefs: [{name: staff}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: x, namespace: default, annotations: {cfgate.io/tunnel-ref: t}}
spec:
  gatewayClassName: cfgate
  listeners: [{name: http, protocol: HTTP, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: x, namespace: default}
spec:
  parentRefs: [{name: gw, namespace: default}]
  hostnames: [x.example.com]
  rules: [{backendRefs: [{name: web, port: 80}]}]
