apiVersion: cfgate.io/v1alpha1
kind: CloudflareDNS
metadata:
  name: d
spec:
  tunnelRef:
    name: t
  zones:
    - name: example.com
      proxyed: true
  source:
    explicit:
      - hostname: bücher.example.com
      - hostname: www.example.org
        ttl: 30
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: web
  annotations:
    cfgate.io/orign-protocol: https
spec:
  parentRefs:
    - name: gw
  hostnames:
    - app.example.com
  rules:
    - backendRefs:
        - name: web
          namespace: team
          port: 80
