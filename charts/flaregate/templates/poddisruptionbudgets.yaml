{{- if .Values.podDisruptionBudget.enabled }}
{{- range $component := include "flaregate.components" . | splitList " " }}
{{- $this := dict "root" $ "component" $component }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "flaregate.component.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: {{ $.Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "flaregate.component.selector" $this | nindent 6 }}
{{- end }}
{{- end }}
