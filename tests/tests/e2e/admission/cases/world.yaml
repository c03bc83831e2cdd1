# What the cluster holds while the cases run. Each object is admitted without a refusal.
{apiVersion: v1, kind: Namespace, metadata: {name: team}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: vault}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: granted}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: default}, spec: {ports: [{name: http, port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: team}, spec: {ports: [{name: http, port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: granted}, spec: {ports: [{name: http, port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: udp, namespace: default}, spec: {ports: [{port: 53, protocol: UDP}]}}
---
apiVersion: v1
kind: Service
metadata: {name: alias, namespace: default}
spec: {type: ExternalName, externalName: origin.example.net}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ReferenceGrant
metadata: {name: from-default, namespace: granted}
spec:
  from:
    - {group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: default}
    - {group: cfgate.io, kind: CloudflareTunnel, namespace: default}
  to:
    - {group: "", kind: Service}
    - {group: "", kind: Secret, name: cloudflare}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: cfgate}
spec: {controllerName: cfgate.io/cloudflare-tunnel-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: foreign}
spec: {controllerName: example.net/another-controller}
---
apiVersion: cfgate.io/v1alpha1
kind: CloudflareTunnel
metadata: {name: t, namespace: default}
spec:
  tunnel: {name: t}
  cloudflare: {accountId: 0123456789abcdef0123456789abcdef, secretRef: {name: cloudflare}}
---
apiVersion: cfgate.io/v1alpha1
kind: CloudflareTunnel
metadata: {name: stock, namespace: default}
spec:
  tunnel: {name: stock}
  cloudflare: {accountId: fedcba9876543210fedcba9876543210, secretRef: {name: cloudflare}}
  cloudflared: {image: "cloudflare/cloudflared:2026.9.3"}
  originDefaults: {http2Origin: true}
status: {tunnelId: 33333333-3333-3333-3333-333333333333}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw, namespace: default, annotations: {cfgate.io/tunnel-ref: t}}
spec:
  gatewayClassName: cfgate
  listeners: [{name: http, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: stock, namespace: default, annotations: {cfgate.io/tunnel-ref: stock}}
spec:
  gatewayClassName: cfgate
  listeners: [{name: http, protocol: HTTP, port: 80, hostname: "*.example.org"}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: tcp, namespace: default, annotations: {cfgate.io/tunnel-ref: t}}
spec:
  gatewayClassName: cfgate
  listeners: [{name: tcp, protocol: TCP, port: 22}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: foreign, namespace: default}
spec:
  gatewayClassName: foreign
  listeners: [{name: http, protocol: HTTP, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web, namespace: default}
spec:
  parentRefs: [{name: gw}]
  hostnames: [app.example.com]
  rules:
    - {name: main, backendRefs: [{name: web, port: 80}]}
    - name: pattern
      matches: [{path: {type: RegularExpression, value: "^/v[0-9]+/"}}]
      backendRefs: [{name: web, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: admin, namespace: default}
spec:
  parentRefs: [{name: gw}]
  hostnames: [admin.example.com]
  rules: [{backendRefs: [{name: web, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: wide, namespace: default}
spec:
  parentRefs: [{name: foreign}]
  hostnames: [a.example.io, b.example.io, c.example.io, d.example.io, e.example.io, f.example.io, g.example.io,
              h.example.io, i.example.io, j.example.io, k.example.io, l.example.io, m.example.io]
  rules:
    - name: all
      matches: [{path: {value: /a}}, {path: {value: /b}}, {path: {value: /c}}, {path: {value: /d}}, {path: {value: /e}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: any-depth, namespace: default}
spec:
  parentRefs: [{name: gw}]
  hostnames: ["*.depth.test"]
  rules: [{backendRefs: [{name: web, port: 80}]}]
---
apiVersion: cfgate.io/v1alpha1
kind: CloudflareDNS
metadata: {name: d, namespace: default, uid: dddddddd-dddd-dddd-dddd-dddddddddddd}
spec:
  tunnelRef: {name: t}
  zones: [{name: example.com}]
  source: {gatewayRoutes: {}}
---
apiVersion: cfgate.io/v1alpha1
kind: CloudflareDNS
metadata: {name: prefixed, namespace: default}
spec:
  tunnelRef: {name: t}
  zones: [{name: example.net}]
  source: {explicit: [{hostname: taken.example.net}]}
  ownership: {txtRecord: {enabled: false, prefix: _owner}}
---
apiVersion: cfgate.io/v1alpha1
kind: CloudflareAccessPolicy
metadata: {name: staff, namespace: default}
spec:
  cloudflareRef: {name: cloudflare, accountId: 0123456789abcdef0123456789abcdef}
  name: staff
  include: [{emailDomain: {domain: example.com}}]
status: {accountId: 0123456789abcdef0123456789abcdef}
---
apiVersion: cfgate.io/v1alpha1
kind: CloudflareAccessPolicy
metadata: {name: office, namespace: default}
spec:
  cloudflareRef: {name: cloudflare, accountId: 0123456789abcdef0123456789abcdef}
  name: office
  decision: bypass
  include: [{ip: {ranges: [192.0.2.0/24]}}]
---
apiVersion: cfgate.io/v1alpha1
kind: CloudflareAccessApplication
metadata: {name: admin, namespace: default}
spec:
  targetRef: {kind: HTTPRoute, name: admin}
  policyRefs: [{name: staff}]
status: {accountId: 0123456789abcdef0123456789abcdef}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop, namespace: default}
spec:
  parentRefs: [{name: gw}]
  hostnames: [shop.example.com]
  rules: [{name: till, matches: [{path: {value: /till}}], backendRefs: [{name: web, port: 80}]}]
---
apiVersion: cfgate.io/v1alpha1
kind: CloudflareAccessApplication
metadata: {name: till, namespace: default}
spec:
  targetRef: {kind: HTTPRoute, name: shop, sectionName: till}
  policyRefs: [{name: staff}]
---
apiVersion: cfgate.io/v1alpha1
kind: CloudflareAccessApplication
metadata: {name: early, namespace: default}
spec:
  targetRef: {kind: HTTPRoute, name: awaited}
  application: {path: /admin}
  policyRefs: [{name: staff}]
---
apiVersion: v1
kind: Namespace
metadata: {name: confined, labels: {tier: tenant, cf.k8s.lex.la/hostname-suffix: tenant.example.com}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: cloudflare}
spec:
  controller: cfgate.io/cloudflare-tunnel-controller
  parameters: {apiGroup: gateway.networking.k8s.io, kind: Gateway, scope: Namespace, namespace: default, name: gw}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: stranded}
spec:
  controller: cfgate.io/cloudflare-tunnel-controller
  parameters: {apiGroup: gateway.networking.k8s.io, kind: Gateway, scope: Namespace, namespace: default, name: absent}
---
apiVersion: cf.k8s.lex.la/v1alpha1
kind: GatewayClassConfig
metadata: {name: main}
spec:
  cloudflareCredentialsSecretRef: {name: cloudflare}
  tunnelID: 11111111-1111-1111-1111-111111111111
  maxDataPlanesPerNamespace: 1
---
apiVersion: cf.k8s.lex.la/v1alpha1
kind: GatewayConfig
metadata: {name: own, namespace: default}
spec: {tunnelTokenSecretRef: {name: token}}
---
apiVersion: cf.k8s.lex.la/v1alpha1
kind: ExternalBackend
metadata: {name: api, namespace: granted}
spec: {scheme: https, host: api.example.net, port: 443}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: planes}
spec:
  controllerName: cf.k8s.lex.la/tunnel-controller
  parametersRef: {group: cf.k8s.lex.la, kind: GatewayClassConfig, name: main}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: shared, namespace: default}
spec:
  gatewayClassName: planes
  allowedListeners: {namespaces: {from: Same}}
  listeners: [{name: http, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: dedicated, namespace: default}
spec:
  gatewayClassName: planes
  infrastructure: {parametersRef: {group: cf.k8s.lex.la, kind: GatewayConfig, name: own}}
  listeners: [{name: http, protocol: HTTP, port: 80}]
---
apiVersion: cfgate.io/v1alpha1
kind: CloudflareTunnel
metadata: {name: proxied, namespace: default}
spec:
  tunnel: {name: proxied}
  cloudflare: {accountId: 0123456789abcdef0123456789abcdef, secretRef: {name: cloudflare}}
  cloudflared: {protocol: quic}
  proxy: {enabled: true}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: proxied, namespace: default, annotations: {cfgate.io/tunnel-ref: proxied}}
spec:
  gatewayClassName: cfgate
  listeners: [{name: http, protocol: HTTP, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: canary, namespace: default}
spec:
  parentRefs: [{name: proxied}, {name: shared}]
  hostnames: [canary.example.biz]
  rules: [{matches: [{headers: [{name: canary, value: "1"}]}], backendRefs: [{name: web, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: wiki
  namespace: default
  annotations: {cfgate.io/access-policies: staff, cfgate.io/public-paths: /hooks}
spec:
  parentRefs: [{name: gw}]
  hostnames: [wiki.example.com]
  rules: [{backendRefs: [{name: web, port: 80}]}]
