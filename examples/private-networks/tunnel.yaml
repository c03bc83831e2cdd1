# A tunnel of its own for devices that are enrolled in Cloudflare One. Apply the folder above this one first.
apiVersion: cfgate.io/v1alpha1
kind: CloudflareTunnel
metadata:
  name: private
  namespace: edge
spec:
  tunnel:
    name: private
  cloudflare:
    accountId: "0123456789abcdef0123456789abcdef"
    secretRef:
      name: cloudflare
  privateNetworks:
    # Use your cluster's range of Service addresses.
    - cidr: 10.96.0.0/12
    # Every Service of the namespace shop, by name.
    - hostname: "*.shop.svc.cluster.local"
