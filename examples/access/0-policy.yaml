# Who may pass. Apply the folder above this one first.
apiVersion: cfgate.io/v1alpha1
kind: CloudflareAccessPolicy
metadata:
  name: staff
  namespace: edge
spec:
  cloudflareRef:
    name: cloudflare
    accountId: "0123456789abcdef0123456789abcdef"
  name: staff
  decision: allow
  include:
    - emailDomain:
        domain: example.com
---
# Lets the routes of the namespace shop use it.
apiVersion: gateway.networking.k8s.io/v1
kind: ReferenceGrant
metadata:
  name: shop-uses-staff
  namespace: edge
spec:
  from:
    - group: gateway.networking.k8s.io
      kind: HTTPRoute
      namespace: shop
  to:
    - group: cfgate.io
      kind: CloudflareAccessPolicy
      name: staff
