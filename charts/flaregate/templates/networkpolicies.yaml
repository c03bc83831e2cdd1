{{- if .Values.networkPolicy.enabled }}
{{- range $component := include "flaregate.components" . | splitList " " }}
{{- $this := dict "root" $ "component" $component }}
{{- $egress := get $.Values.networkPolicy (printf "%sEgress" $component) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "flaregate.component.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "flaregate.component.selector" $this | nindent 6 }}
  policyTypes: [Ingress{{ if $egress }}, Egress{{ end }}]
  ingress:
    - ports:
        - port: {{ int $.Values.metrics.port }}
      {{- with $.Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if eq $component "webhook" }}
    - ports:
        - port: {{ int $.Values.webhook.port }}
      {{- with $.Values.networkPolicy.webhookFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- with $egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
