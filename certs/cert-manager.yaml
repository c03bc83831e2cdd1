# The webhook's certificate from cert-manager, kept apart from the Helm release so that an uninstall leaves it.
# The names suit a release called flaregate in flaregate-system. docs/reference/chart.md shows how to use it.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: flaregate-self-signed
  namespace: flaregate-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: flaregate-ca
  namespace: flaregate-system
spec:
  isCA: true
  commonName: flaregate-ca
  secretName: flaregate-ca
  duration: 87600h0m0s
  privateKey:
    algorithm: ECDSA
    size: 256
    # With a new key, the bundle that the chart was given would no longer vouch for renewed certificates.
    rotationPolicy: Never
  issuerRef: {kind: Issuer, name: flaregate-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: flaregate-ca
  namespace: flaregate-system
spec:
  ca:
    secretName: flaregate-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: flaregate-tls
  namespace: flaregate-system
spec:
  dnsNames:
    - flaregate-webhook.flaregate-system.svc
  secretName: flaregate-tls
  duration: 2160h0m0s
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  issuerRef: {kind: Issuer, name: flaregate-ca}
