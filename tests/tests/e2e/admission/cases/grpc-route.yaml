kind: GRPCRoute
cases:
  - name: the template
    expect: admitted
  - name: a tunnel without the proxy
    expect: refused
    patch:
      spec: {parentRefs: [{name: gw}]}
  - name: a tunnel that is pinned to QUIC
    expect: refused
    patch:
      spec: {parentRefs: [{name: proxied}]}
  - name: the hostname of an older HTTPRoute
    expect: warned
    patch:
      spec: {hostnames: [canary.example.biz]}
  - name: a grant for HTTPRoutes alone
    expect: refused
    patch:
      spec: {rules: [{backendRefs: [{name: web, namespace: granted, port: 80}]}]}
