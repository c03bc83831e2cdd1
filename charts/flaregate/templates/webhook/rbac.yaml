{{- if and .Values.webhook.enabled .Values.rbac.create }}
{{ include "flaregate.component.role" (dict "root" . "component" "webhook" "rules" "flaregate.rules.snapshot") }}
{{- end }}
