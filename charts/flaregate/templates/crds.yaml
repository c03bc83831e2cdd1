{{- /* Templates, because Helm never upgrades a chart's crds/ folder. definitions/ links to the repository's crds/. */}}
{{- if .Values.installCRDs }}
{{- $files := .Files.Glob "definitions/*.yaml" }}
{{- if not $files }}
{{- fail "the chart's definitions/ folder is empty: it must link to crds/, so check out the repository with symbolic links" }}
{{- end }}
{{- range $path, $_ := $files }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if ne $crd.spec.group $.Values.disabledApiGroup }}
{{- $_ := set $crd.metadata "labels" (include "flaregate.labels" $ | fromYaml) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
