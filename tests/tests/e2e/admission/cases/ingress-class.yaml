kind: IngressClass
cases:
  - name: the template
    expect: admitted
  - name: no parameters
    expect: refused
    patch:
      spec: {parameters: null}
  - name: parameters of the cluster's scope
    expect: refused
    patch:
      spec: {parameters: {scope: Cluster, namespace: null}}
  - name: parameters of another kind
    expect: refused
    patch:
      spec: {parameters: {apiGroup: cfgate.io, kind: CloudflareTunnel}}
  - name: a Gateway that does not exist
    expect: warned
    patch:
      spec: {parameters: {name: absent}}
  - name: another controller's Gateway
    expect: warned
    patch:
      spec: {parameters: {name: foreign}}
  - name: another controller's class
    expect: admitted
    patch:
      spec: {controller: k8s.io/ingress-nginx, parameters: null}
