apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: cfgate
spec:
  controllerName: cfgate.io/cloudflare-tunnel-controller
---
apiVersion: cfgate.io/v1alpha1
kind: CloudflareTunnel
metadata:
  name: t
spec:
  tunnel:
    name: t
  cloudflare:
    accountId: 0123456789abcdef0123456789abcdef
    secretRef:
      name: cloudflare
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: gw
  annotations:
    cfgate.io/tunnel-ref: t
spec:
  gatewayClassName: cfgate
  listeners:
    - name: http
      protocol: HTTP
      port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  ports:
    - port: 80
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: of-no-concern
