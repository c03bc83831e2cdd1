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
