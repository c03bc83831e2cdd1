kind: ExternalBackend
cases:
  - name: the template
    expect: admitted
  - name: a port in the host
    expect: refused
    patch:
      spec: {host: "api.example.net:443"}
  - name: a name inside the cluster
    expect: refused
    patch:
      spec: {host: db.vault.svc}
  - name: a private address
    expect: refused
    patch:
      spec: {host: 10.0.0.1}
  - name: an IPv6 address and a base path with a query
    expect: admitted
    patch:
      spec: {host: "[2001:db8::1]", path: "/v1?key=a"}
