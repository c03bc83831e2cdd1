{{- $namespace := include "flaregate.namespace" . }}
{{- with .Values.metrics.prometheusRule }}
{{- if .enabled }}
{{- $file := $.Files.Get "monitoring/alerts.yaml" | replace (quote "flaregate-system") (quote $namespace) | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "flaregate.fullname" $ }}
  namespace: {{ .namespace | default $namespace | quote }}
  labels:
    {{- merge (include "flaregate.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  groups:
    {{- range $file.groups }}
    {{- if has (trimPrefix "flaregate-" .name) (include "flaregate.components" $ | splitList " ") }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
{{- with .Values.metrics.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "flaregate.fullname" $ }}-dashboard
  namespace: {{ .namespace | default $namespace | quote }}
  labels:
    {{- merge (include "flaregate.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  flaregate.json: |
    {{- $.Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
