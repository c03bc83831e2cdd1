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
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: x}
spec:
  controller: cfgate.io/cloudflare-tunnel-controller
  parameters: {apiGroup: gateway.networking.k8s.io, kind: Gateway, scope: Namespace, namespace: default, name: gw}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: x, namespace: default}
spec:
  ingressClassName: cloudflare
  rules:
    - host: x.example.com
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}]}
---
apiVersion: cf.k8s.lex.la/v1alpha1
kind: GatewayClassConfig
metadata: {name: x}
spec:
  cloudflareCredentialsSecretRef: {name: cloudflare}
  tunnelID: 22222222-2222-2222-2222-222222222222
---
apiVersion: cf.k8s.lex.la/v1alpha1
kind: GatewayConfig
metadata: {name: x, namespace: default}
spec:
  tunnelTokenSecretRef: {name: token}
---
apiVersion: cf.k8s.lex.la/v1alpha1
kind: ExternalBackend
metadata: {name: x, namespace: default}
spec: {scheme: https, host: api.example.net, port: 443}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: x, namespace: default}
spec:
  parentRef: {name: shared}
  listeners: [{name: http, protocol: HTTP, port: 80, hostname: x.example.com}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: x, namespace: default}
spec:
  parentRefs: [{name: shared}]
  hostnames: [x.example.com]
  rules: [{backendRefs: [{name: web, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata:
  name: x
  namespace: default
  annotations: {cfgate.io/hostname: x.example.com, cfgate.io/access-policies: staff}
spec:
  parentRefs: [{name: tcp}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: x, namespace: default}
spec:
  targetRefs: [{group: "", kind: Service, name: web}]
  validation: {hostname: web.example.com, wellKnownCACertificates: System}
