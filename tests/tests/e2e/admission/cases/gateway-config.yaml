kind: GatewayConfig
cases:
  - name: the template
    expect: admitted
  - name: replicas with autoscaling
    expect: refused
    patch:
      spec: {replicas: 2, autoscaling: {maxReplicas: 4, targetInflightPerPod: 50}}
  - name: a maximum below the default minimum
    expect: refused
    patch:
      spec: {autoscaling: {maxReplicas: 1, targetInflightPerPod: 50}}
  - name: a Secret in another namespace
    expect: refused
    patch:
      spec: {tunnelTokenSecretRef: {name: team/token}}
  - name: the other controller's image
    expect: warned
    patch:
      spec: {image: "example.net/cloudflare-tunnel-gateway-controller-proxy:3.4.1"}
  - name: as many replicas as a tunnel takes
    expect: admitted
    patch:
      spec:
        replicas: 25
  - name: more replicas than a tunnel takes
    expect: refused
    patch:
      spec:
        replicas: 26
  - name: autoscaling beyond what a tunnel takes
    expect: refused
    patch:
      spec:
        autoscaling: {maxReplicas: 26, targetInflightPerPod: 50}
