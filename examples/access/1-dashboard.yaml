apiVersion: v1
kind: Service
metadata:
  name: dashboard
  namespace: shop
spec:
  selector:
    app: dashboard
  ports:
    - name: http
      port: 80
      targetPort: 8080
---
# The first annotation puts a login in front of the route, which answers 503 until that is in place.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: dashboard
  namespace: shop
  annotations:
    cfgate.io/access-policies: edge/staff
    cfgate.io/public-paths: /healthz
spec:
  parentRefs:
    - name: public
      namespace: edge
  hostnames:
    - dashboard.example.com
  rules:
    - backendRefs:
        - name: dashboard
          port: 80
