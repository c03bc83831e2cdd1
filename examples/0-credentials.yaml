# These files build by hand what the chart's quickstart values make, so install the chart without those.
apiVersion: v1
kind: Namespace
metadata:
  name: edge
---
# The token needs Cloudflare Tunnel: Edit on the account, and Zone: Read and DNS: Edit on the zone.
# For access/, it also needs Access: Apps and Policies: Edit.
apiVersion: v1
kind: Secret
metadata:
  name: cloudflare
  namespace: edge
stringData:
  CLOUDFLARE_API_TOKEN: replace-with-your-cloudflare-api-token-0
