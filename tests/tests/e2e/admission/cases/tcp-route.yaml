kind: TCPRoute
cases:
  - name: the template
    expect: admitted
  - name: SSH in the browser
    expect: admitted
    patch:
      metadata:
        annotations: {cfgate.io/origin-protocol: ssh, cfgate.io/browser-ssh: "true"}
  - name: no login
    expect: warned
    patch:
      metadata:
        annotations: {cfgate.io/access-policies: null}
  - name: no hostname
    expect: refused
    patch:
      metadata:
        annotations: {cfgate.io/hostname: null}
  - name: a wildcard
    expect: refused
    patch:
      metadata:
        annotations: {cfgate.io/hostname: "*.example.com"}
  - name: the hostname of an older HTTPRoute
    expect: warned
    patch:
      metadata:
        annotations: {cfgate.io/hostname: app.example.com}
  - name: a protocol of HTTPRoutes
    expect: refused
    patch:
      metadata:
        annotations: {cfgate.io/origin-protocol: https}
  - name: a setting for HTTP
    expect: warned
    patch:
      metadata:
        annotations: {cfgate.io/origin-h2c: "true"}
  - name: a public path
    expect: refused
    patch:
      metadata:
        annotations: {cfgate.io/public-paths: /hooks}
  - name: the browser with neither SSH nor a login
    expect: refused
    patch:
      metadata:
        annotations: {cfgate.io/browser-ssh: "true", cfgate.io/access-policies: null}
  - name: a Gateway without a TCP listener
    expect: warned
    patch:
      spec: {parentRefs: [{name: gw}]}
  - name: a backend that is no Service
    expect: refused
    patch:
      spec: {rules: [{backendRefs: [{group: cf.k8s.lex.la, kind: ExternalBackend, name: api, port: 22}]}]}
  - name: two backends
    expect: refused
    patch:
      spec: {rules: [{backendRefs: [{name: web, port: 80}, {name: web, port: 80}]}]}
  - name: a grant for HTTPRoutes alone
    expect: refused
    patch:
      spec: {rules: [{backendRefs: [{name: web, namespace: granted, port: 80}]}]}
