{{- /* Templates, because Helm never upgrades a chart's crds/ folder. `make crds` writes definitions/ as a copy of the repository's. */}}
{{- if .Values.installCRDs }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if ne $crd.spec.group $.Values.disabledApiGroup }}
{{- $_ := set $crd.metadata "labels" (include "flaregate.labels" $ | fromYaml) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
