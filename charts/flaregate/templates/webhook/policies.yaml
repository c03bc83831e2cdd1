{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "flaregate.component.metadata" (dict "root" . "component" "webhook" "suffix" "policies") | nindent 2 }}
data:
  policies.yaml: |
    {{- dict "policies" (.Values.webhook.policies | default list) | toYaml | nindent 4 }}
{{- end }}
