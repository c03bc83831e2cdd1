kind: HTTPRoute
cases:
  - name: the template
    expect: admitted
  - name: every annotation with a value that it takes
    expect: admitted
    patch:
      metadata:
        annotations:
          cfgate.io/origin-protocol: HTTPS
          cfgate.io/origin-ssl-verify: "no"
          cfgate.io/origin-connect-timeout: 1h30m
          cfgate.io/origin-http2: "1"
          cfgate.io/origin-server-name: web.internal
          cfgate.io/hostname: other.example.com
          cfgate.io/ttl: "300"
          cfgate.io/cloudflare-proxied: "TRUE"
  - name: a backend whose grant exists
    expect: admitted
    patch:
      spec:
        rules:
          - backendRefs: [{name: web, namespace: granted, port: 80}]
  - name: the application that protects it
    update: admin
    expect: admitted
    patch:
      metadata:
        annotations:
          cfgate.io/access-required: default/admin
  - name: another controller's route
    expect: admitted
    patch:
      metadata:
        annotations:
          cfgate.io/ttl: soon
      spec:
        parentRefs: [{name: foreign}]
        rules:
          - matches: [{method: POST}]
            backendRefs: [{name: web, port: 80}]
  - name: a route whose Gateway is not known
    expect: admitted
    patch:
      spec:
        parentRefs: [{name: later}]
        rules:
          - matches: [{method: POST}]
            backendRefs: [{name: web, port: 80}]
  - name: annotations with values that they do not take
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/origin-protocol: grpc
          cfgate.io/origin-ssl-verify: maybe
          cfgate.io/origin-connect-timeout: 500ms
          cfgate.io/origin-ca-pool: /etc/ssl/ca.pem
          cfgate.io/hostname: a b
          cfgate.io/ttl: "30"
          cfgate.io/cloudflare-proxied: orange
          cfgate.io/access-required: admin
  - name: h2c to an https origin
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/origin-protocol: https
          cfgate.io/origin-h2c: "true"
  - name: h2c with the tunnel's HTTP/2
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/origin-h2c: "true"
      spec:
        parentRefs: [{name: stock}]
        hostnames: [x.example.org]
  - name: h2c on the stock image
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/origin-h2c: "true"
          cfgate.io/origin-http2: "false"
      spec:
        parentRefs: [{name: stock}]
        hostnames: [x.example.org]
  - name: a CA pool that the tunnel does not mount
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/origin-ca-pool: /etc/cfgate/origin-ca-pool/ca.pem
  - name: a regex with a lookahead
    expect: refused
    patch:
      spec:
        rules:
          - matches: [{path: {type: RegularExpression, value: "^/(?!admin)"}}]
            backendRefs: [{name: web, port: 80}]
  - name: a path with an escape that is not UTF-8
    expect: refused
    patch:
      spec:
        rules:
          - matches: [{path: {type: Exact, value: /a%ff}}]
            backendRefs: [{name: web, port: 80}]
  - name: a path with a star
    expect: warned
    patch:
      spec:
        rules:
          - matches: [{path: {type: Exact, value: "/*"}}]
            backendRefs: [{name: web, port: 80}]
  - name: matches that need more than host and path
    expect: refused
    patch:
      spec:
        rules:
          - matches: [{method: POST, headers: [{name: a, value: b}], queryParams: [{name: a, value: b}]}]
            backendRefs: [{name: web, port: 80}]
  - name: a filter and a timeout
    expect: refused
    patch:
      spec:
        rules:
          - filters: [{type: URLRewrite, urlRewrite: {hostname: example.net}}]
            timeouts: {request: 5s}
            backendRefs: [{name: web, port: 80}]
  - name: weighted backends
    expect: refused
    patch:
      spec:
        rules:
          - backendRefs: [{name: web, port: 80, weight: 9}, {name: web, namespace: granted, port: 80, weight: 1}]
  - name: a backend that is no Service
    expect: refused
    patch:
      spec:
        rules:
          - backendRefs: [{group: example.net, kind: Bucket, name: web}]
  - name: an ExternalName backend
    expect: refused
    patch:
      spec:
        rules:
          - backendRefs: [{name: alias, port: 80}]
  - name: a backend in another namespace
    expect: refused
    patch:
      spec:
        rules:
          - backendRefs: [{name: web, namespace: team, port: 80}]
  - name: an application in another namespace
    expect: refused
    patch:
      metadata:
        namespace: team
        annotations: {cfgate.io/access-required: default/admin}
  - name: Access required for a wildcard
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/access-required: default/admin
      spec:
        hostnames: ["*.example.com"]
  - name: more rules than the tunnel may have
    expect: refused
    patch:
      spec:
        hostnames: [a.example.com, b.example.com, c.example.com, d.example.com, e.example.com]
        rules:
          - matches: [{path: {value: /a}}, {path: {value: /b}}, {path: {value: /c}}, {path: {value: /d}}]
            backendRefs: [{name: web, port: 80}]
  - name: an update that introduces a fault
    update: web
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/ttl: "5"
  - name: a field that the schema does not have
    expect: refused
    patch:
      spec:
        hostname: x.example.com
  - name: a lacking feature, with a foreign parent as well
    expect: warned
    patch:
      spec:
        parentRefs: [{name: gw}, {name: foreign}]
        rules:
          - matches: [{method: POST}]
            backendRefs: [{name: web, port: 80}]
  - name: a Service that does not exist yet
    expect: warned
    patch:
      spec:
        rules:
          - backendRefs: [{name: later, port: 80}]
  - name: backends that cannot be dialled
    expect: warned
    patch:
      spec:
        rules:
          - {matches: [{path: {value: /a}}], backendRefs: [{name: web, port: 81}]}
          - {matches: [{path: {value: /b}}], backendRefs: [{name: udp, port: 53}]}
  - name: a misspelt annotation
    expect: warned
    patch:
      metadata:
        annotations:
          cfgate.io/orign-protocol: https
  - name: the access-policy annotation
    expect: warned
    patch:
      metadata:
        annotations:
          cfgate.io/access-policy: staff
  - name: an application that does not exist yet
    expect: warned
    patch:
      metadata:
        annotations:
          cfgate.io/access-required: default/later
  - name: an application that protects something else
    update: web
    expect: warned
    patch:
      metadata:
        annotations:
          cfgate.io/access-required: default/admin
  - name: the host and match of an older route
    expect: warned
    patch:
      spec:
        hostnames: [app.example.com]
  - name: the same, under a name that sorts first
    expect: warned
    patch:
      metadata: {name: a}
      spec:
        hostnames: [app.example.com]
  - name: a hostname that no listener takes
    expect: warned
    patch:
      spec:
        parentRefs: [{name: stock}]
  - name: the apex beside a name that a wildcard listener takes
    expect: warned
    patch:
      spec:
        parentRefs: [{name: stock}]
        hostnames: [x.example.org, example.org]
  - name: no hostname anywhere
    expect: warned
    patch:
      spec:
        hostnames: null
  - name: a deep subdomain
    expect: warned
    patch:
      spec:
        hostnames: [api.staging.example.com]
  - name: an unproxied tunnel CNAME
    expect: warned
    patch:
      metadata:
        annotations:
          cfgate.io/cloudflare-proxied: "false"
  - name: a bad origin annotation beside a clash
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/origin-protocol: https
          cfgate.io/origin-h2c: "true"
          cfgate.io/origin-connect-timeout: "5"
  - name: a wildcard and a missing grant
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/access-required: vault/admin
      spec:
        hostnames: ["*.example.com"]
  - name: a misspelt deletion policy
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/deletion-policy: orphn
  - name: a deletion policy, which no route reads
    expect: warned
    patch:
      metadata:
        annotations:
          cfgate.io/deletion-policy: orphan
  - name: a new route whose application protects only a path
    expect: warned
    patch:
      metadata:
        annotations:
          cfgate.io/access-required: default/early
        name: awaited
  - name: a new hostname, which its application follows
    update: admin
    expect: admitted
    patch:
      metadata:
        annotations:
          cfgate.io/access-required: default/admin
      spec:
        hostnames: [root.example.com]
  - name: other DNS settings than a route of the same host
    expect: warned
    patch:
      metadata:
        annotations:
          cfgate.io/cloudflare-proxied: "false"
      spec:
        hostnames: [shop.example.com]
  - name: a hostname outside the zones
    expect: warned
    patch:
      spec:
        hostnames: [x.example.io]
  - name: a new name for a targeted rule
    update: shop
    expect: warned
    patch:
      spec:
        rules: [{name: desk, matches: [{path: {value: /till}}], backendRefs: [{name: web, port: 80}]}]
  - name: a regex in a targeted rule
    update: shop
    expect: warned
    patch:
      spec:
        rules:
          - name: till
            matches: [{path: {type: RegularExpression, value: ^/till}}]
            backendRefs: [{name: web, port: 80}]
  - name: a header match and weights behind the proxy
    expect: admitted
    patch:
      spec:
        parentRefs: [{name: proxied}]
        rules:
          - matches: [{headers: [{name: a, value: b}]}]
            backendRefs: [{name: web, port: 80, weight: 9}, {name: web, port: 80, weight: 1}]
  - name: a filter that the proxy lacks too
    expect: refused
    patch:
      spec:
        parentRefs: [{name: shared}]
        rules: [{filters: [{type: ExtensionRef, extensionRef: {group: example.net, kind: Auth, name: a}}]}]
  - name: an ExternalBackend under a grant for Services
    expect: refused
    patch:
      spec:
        parentRefs: [{name: shared}]
        rules: [{backendRefs: [{group: cf.k8s.lex.la, kind: ExternalBackend, name: api, namespace: granted}]}]
  - name: a hostname that the namespace does not own
    expect: refused
    patch:
      metadata: {namespace: confined}
      spec: {parentRefs: [{name: shared, namespace: default}], rules: [{}]}
  - name: a hostname that the namespace owns
    expect: admitted
    patch:
      metadata: {namespace: confined}
      spec: {parentRefs: [{name: shared, namespace: default}], hostnames: [a.tenant.example.com], rules: [{}]}
  - name: expressions that the connectors have no memory for
    expect: refused
    patch:
      spec:
        hostnames: [a.example.com, b.example.com, c.example.com, d.example.com]
        rules:
          - matches:
              - path: {type: RegularExpression, value: '^/1/[\pL\pN_-]{1,900}$'}
              - path: {type: RegularExpression, value: '^/2/[\pL\pN_-]{1,900}$'}
            backendRefs: [{name: web, port: 80}]
  - name: h2c on a tunnel that may use QUIC
    expect: warned
    patch:
      metadata: {annotations: {cfgate.io/origin-h2c: "true"}}
  - name: h2c behind the proxy, on a tunnel that is pinned to QUIC
    expect: warned
    patch:
      metadata: {annotations: {cfgate.io/origin-h2c: "true"}}
      spec: {parentRefs: [{name: proxied}]}
  - name: a login in one line, with public paths
    expect: admitted
    patch:
      metadata:
        annotations: {cfgate.io/access-policies: "staff, default/office", cfgate.io/public-paths: "/hooks, /healthz/"}
  - name: a login from a policy that does not exist
    expect: warned
    patch:
      metadata:
        annotations: {cfgate.io/access-policies: later}
  - name: a login from another namespace's policy, with no grant
    expect: refused
    patch:
      metadata:
        namespace: team
        annotations: {cfgate.io/access-policies: default/staff}
  - name: a misspelt annotation that protects
    expect: refused
    patch:
      metadata:
        annotations: {cfgate.io/acces-required: default/admin}
  - name: an empty list of policies
    expect: refused
    patch:
      metadata:
        annotations: {cfgate.io/access-policies: ""}
  - name: public paths with no login
    expect: refused
    patch:
      metadata:
        annotations: {cfgate.io/public-paths: /hooks}
  - name: a public path that leads upwards
    expect: refused
    patch:
      metadata:
        annotations: {cfgate.io/access-policies: staff, cfgate.io/public-paths: /hooks/..}
  - name: tuning that cloudflared would not take
    expect: refused
    patch:
      metadata:
        annotations: {cfgate.io/origin-tls-timeout: 1500ms, cfgate.io/origin-keep-alive-connections: "0"}
  - name: a path that relies on another route's login
    expect: warned
    patch:
      spec:
        hostnames: [wiki.example.com]
        rules: [{matches: [{path: {value: /api}}], backendRefs: [{name: web, port: 80}]}]
  - name: a path that another route's login leaves public
    expect: admitted
    patch:
      spec:
        hostnames: [wiki.example.com]
        rules: [{matches: [{path: {value: /hooks/push}}], backendRefs: [{name: web, port: 80}]}]
  - name: a path that shares another route's login
    expect: admitted
    patch:
      metadata: {annotations: {cfgate.io/access-policies: staff}}
      spec:
        hostnames: [wiki.example.com]
        rules: [{matches: [{path: {value: /api}}], backendRefs: [{name: web, port: 80}]}]
  - name: an edit that drops the login
    update: wiki
    expect: warned
    patch:
      metadata: {annotations: {cfgate.io/access-policies: null, cfgate.io/public-paths: null}}
  - name: an edit that drops the login and its hostname
    update: wiki
    expect: admitted
    patch:
      metadata: {annotations: {cfgate.io/access-policies: null, cfgate.io/public-paths: null}}
      spec: {hostnames: [x.example.com]}
