# A tunnel at Cloudflare, and the cloudflared Pods that connect to it.
apiVersion: cfgate.io/v1alpha1
kind: CloudflareTunnel
metadata:
  name: main
  namespace: edge
spec:
  tunnel:
    name: main
  cloudflare:
    accountId: "0123456789abcdef0123456789abcdef"
    secretRef:
      name: cloudflare
