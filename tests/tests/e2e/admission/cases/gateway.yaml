kind: Gateway
cases:
  - name: the template
    expect: admitted
  - name: another controller's Gateway
    expect: admitted
    patch:
      metadata:
        annotations:
          cfgate.io/tunnel-ref: a/b/c
      spec:
        gatewayClassName: foreign
  - name: a malformed tunnel-ref
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/tunnel-ref: a/b/c
  - name: a tunnel in another namespace
    expect: refused
    patch:
      metadata:
        namespace: team
        annotations: {cfgate.io/tunnel-ref: default/t}
  - name: no tunnel-ref
    expect: warned
    patch:
      metadata: {annotations: null}
  - name: a tunnel that does not exist yet
    expect: warned
    patch:
      metadata:
        annotations:
          cfgate.io/tunnel-ref: later
  - name: an annotation that belongs on routes
    expect: warned
    patch:
      metadata:
        annotations:
          cfgate.io/origin-protocol: https
  - name: a listener that takes no routes
    expect: warned
    patch:
      spec:
        listeners: [{name: dns, protocol: UDP, port: 53}]
  - name: a misspelt deletion policy
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/deletion-policy: orphn
  - name: more routes than its new tunnel may have
    update: foreign
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/tunnel-ref: t
      spec:
        gatewayClassName: cfgate
  - name: parameters of a foreign kind
    expect: warned
    patch:
      metadata: {annotations: null}
      spec: {gatewayClassName: planes, infrastructure: {parametersRef: {group: "", kind: ConfigMap, name: own}}}
  - name: a second data plane under a limit of one
    expect: warned
    patch:
      metadata: {annotations: null}
      spec:
        gatewayClassName: planes
        infrastructure: {parametersRef: {group: cf.k8s.lex.la, kind: GatewayConfig, name: own}}
