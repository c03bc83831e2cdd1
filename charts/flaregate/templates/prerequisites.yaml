{{- /* Helm lists kinds, such as v1/Pod, only when it has asked a cluster. */}}
{{- $apis := .Capabilities.APIVersions }}
{{- if and .Values.checkPrerequisites ($apis.Has "v1/Pod") }}
{{- $missing := list }}
{{- range list "GatewayClass" "Gateway" "HTTPRoute" "ReferenceGrant" }}
{{- $older := and (eq . "ReferenceGrant") ($apis.Has "gateway.networking.k8s.io/v1beta1/ReferenceGrant") }}
{{- if not (or $older ($apis.Has (print "gateway.networking.k8s.io/v1/" .))) }}
{{- $missing = append $missing . }}
{{- end }}
{{- end }}
{{- if $missing }}
{{- $release := ternary "v1.6.1" "v1.4.1" (semverCompare ">=1.31.0-0" .Capabilities.KubeVersion.Version) }}
{{- fail (print "Gateway API is not installed: the cluster does not serve " (join ", " $missing) ". Install version 1.2 or later, for instance with: kubectl apply --server-side -f https://github.com/kubernetes-sigs/gateway-api/releases/download/" $release "/standard-install.yaml") }}
{{- end }}
{{- if and .Values.webhook.enabled (not .Values.webhook.tls.existingSecret) (not ($apis.Has "cert-manager.io/v1/Certificate")) }}
{{- fail "cert-manager is not installed, and the webhook needs a certificate. Set webhook.tls.existingSecret, or run: kubectl apply -f https://github.com/cert-manager/cert-manager/releases/download/v1.21.1/cert-manager.yaml" }}
{{- end }}
{{- end }}
