{{- if include "flaregate.quickstart.enabled" . }}
{{- $values := .Values.quickstart }}
{{- range list "domain" "accountId" "secretName" }}
{{- $_ := required (printf "quickstart.%s is missing: the quickstart needs domain, accountId and secretName" .) (get $values .) }}
{{- end }}
{{- if eq .Values.disabledApiGroup "cfgate.io" }}
{{- fail "the quickstart is made of cfgate.io objects: remove disabledApiGroup=cfgate.io, or the quickstart values" }}
{{- end }}
{{- $domain := include "flaregate.quickstart.domain" . }}
{{- $account := lower $values.accountId | quote }}
{{- $controller := "cfgate.io/cloudflare-tunnel-controller" }}
{{- $ours := dict "root" . "apiVersion" "cfgate.io/v1alpha1" }}
{{- $gatewayApi := dict "root" . "apiVersion" "gateway.networking.k8s.io/v1" }}
{{ include "flaregate.quickstart.head" (merge (dict "kind" "CloudflareTunnel") $ours) }}
spec:
  tunnel:
    name: {{ $values.tunnelName | default ($domain | replace "." "-" | trunc 63 | regexFind "^.*[^-]") | quote }}
  cloudflare:
    accountId: {{ $account }}
    secretRef:
      name: {{ quote $values.secretName }}
  cloudflared:
    image: {{ quote .Values.proxy.connectorImage }}
---
{{ include "flaregate.quickstart.head" (merge (dict "kind" "CloudflareDNS") $ours) }}
spec:
  tunnelRef:
    name: cloudflare
  zones:
    - name: {{ quote $domain }}
  source:
    gatewayRoutes:
      enabled: true
---
{{ include "flaregate.quickstart.head" (merge (dict "kind" "GatewayClass" "clusterScoped" true) $gatewayApi) }}
spec:
  controllerName: {{ $controller }}
---
{{ include "flaregate.quickstart.head" (merge (dict "kind" "Gateway" "annotations" (dict "cfgate.io/tunnel-ref" "cloudflare")) $gatewayApi) }}
spec:
  gatewayClassName: cloudflare
  listeners:
    {{- range $name, $hostname := dict "apex" $domain "subdomains" (print "*." $domain) }}
    - name: {{ $name }}
      protocol: HTTP
      port: 80
      hostname: {{ quote $hostname }}
      allowedRoutes:
        namespaces:
          from: All
    {{- end }}
    # A TCP listener cannot be held to a domain, so its routes could put a login on any name in the account.
    - name: tcp
      protocol: TCP
      port: 22
      allowedRoutes:
        namespaces:
          from: Selector
          selector:
            matchLabels:
              cfgate.io/allow-tcp: "true"
---
{{ include "flaregate.quickstart.head" (dict "root" . "apiVersion" "networking.k8s.io/v1" "kind" "IngressClass" "clusterScoped" true) }}
spec:
  controller: {{ $controller }}
  parameters:
    apiGroup: gateway.networking.k8s.io
    kind: Gateway
    scope: Namespace
    namespace: {{ include "flaregate.namespace" . | quote }}
    name: cloudflare
{{- if include "flaregate.quickstart.hasLogin" . }}
---
{{ include "flaregate.quickstart.head" (merge (dict "kind" "CloudflareAccessPolicy" "name" "login" "annotations" (dict "cfgate.io/shared" "true")) $ours) }}
spec:
  cloudflareRef:
    name: {{ quote $values.secretName }}
    accountId: {{ $account }}
  name: {{ print "Login for " $domain | quote }}
  decision: allow
  include:
    {{- with $values.login.emails }}
    - email:
        addresses: {{ toJson . }}
    {{- end }}
    {{- range $values.login.emailDomains }}
    - emailDomain:
        domain: {{ . | lower | trimPrefix "@" | trimSuffix "." | quote }}
    {{- end }}
{{- end }}
{{- end }}
