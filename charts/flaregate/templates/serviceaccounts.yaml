{{- $names := list }}
{{- range $component := include "flaregate.components" . | splitList " " }}
{{- $this := dict "root" $ "component" $component }}
{{- $account := (ternary $.Values $.Values.webhook (eq $component "operator")).serviceAccount }}
{{- $name := include "flaregate.component.serviceAccountName" $this }}
{{- if has $name $names }}
{{- fail "webhook.serviceAccount.name must differ from serviceAccount.name, or the webhook could read Secrets" }}
{{- end }}
{{- $names = append $names $name }}
{{- if $account.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ include "flaregate.namespace" $ | quote }}
  labels:
    {{- include "flaregate.component.labels" $this | nindent 4 }}
  {{- with $account.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
