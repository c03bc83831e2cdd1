apiVersion: v1
kind: Service
metadata:
  name: dashboard
  namespace: edge
spec:
  selector:
    app: dashboard
  ports:
    - name: http
      port: 80
      targetPort: 8080
---
# The annotation makes the route answer 503 whenever the application does not protect it.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: dashboard
  namespace: edge
  annotations:
    cfgate.io/access-required: edge/dashboard
spec:
  parentRefs:
    - name: public
  hostnames:
    - dashboard.example.com
  rules:
    - backendRefs:
        - name: dashboard
          port: 80
---
# It takes its credentials from the route's tunnel.
apiVersion: cfgate.io/v1alpha1
kind: CloudflareAccessApplication
metadata:
  name: dashboard
  namespace: edge
spec:
  targetRef:
    group: gateway.networking.k8s.io
    kind: HTTPRoute
    name: dashboard
  policyRefs:
    - name: staff
