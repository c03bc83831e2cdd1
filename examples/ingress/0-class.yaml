# Ingresses of this class attach to the Gateway of ../2-gateway.yaml, as routes do.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: cloudflare
spec:
  controller: cfgate.io/cloudflare-tunnel-controller
  parameters:
    apiGroup: gateway.networking.k8s.io
    kind: Gateway
    scope: Namespace
    namespace: edge
    name: public
