{{- if and .Values.webhook.enabled (not .Values.webhook.tls.existingSecret) }}
{{- $this := dict "root" . "component" "webhook" }}
{{- $name := include "flaregate.component.name" $this }}
{{- /* A long-lived CA signs the serving certificate, so the API server trusts the old and the renewed one alike. */}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "flaregate.component.metadata" (merge (dict "suffix" "self-signed") $this) | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "flaregate.component.metadata" (merge (dict "suffix" "ca") $this) | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h0m0s
  privateKey:
    algorithm: ECDSA
    size: 256
    # With a new key, a renewed CA would not vouch for the certificate in service.
    rotationPolicy: Never
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "flaregate.component.metadata" (merge (dict "suffix" "ca") $this) | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "flaregate.component.metadata" $this | nindent 2 }}
spec:
  dnsNames:
    - {{ $name }}.{{ include "flaregate.namespace" . }}.svc
  secretName: {{ $name }}-tls
  duration: 2160h0m0s
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  issuerRef: {kind: Issuer, name: {{ $name }}-ca}
{{- end }}
