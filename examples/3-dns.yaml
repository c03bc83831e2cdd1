# A CNAME to the tunnel for the hostname of every route on it.
apiVersion: cfgate.io/v1alpha1
kind: CloudflareDNS
metadata:
  name: main
  namespace: edge
spec:
  tunnelRef:
    name: main
  zones:
    - name: example.com
  source:
    gatewayRoutes:
      enabled: true
