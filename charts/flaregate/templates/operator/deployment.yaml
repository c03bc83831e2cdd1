{{- $this := dict "root" . "component" "operator" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "flaregate.component.metadata" $this | nindent 2 }}
spec:
  replicas: {{ int .Values.replicaCount }}
  selector:
    matchLabels:
      {{- include "flaregate.component.selector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "flaregate.component.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "flaregate.component.podSpec" $this | nindent 6 }}
      containers:
        - {{ include "flaregate.component.container" $this | indent 10 | trim }}
          args:
            {{- include "flaregate.args" . | nindent 12 }}
            {{- /* Even with one replica, a rollout runs two for a moment. */}}
            - --leader-elect
            - --cloudflare-request-timeout={{ int .Values.controller.cloudflareRequestTimeoutSeconds }}s
            - --access-changes={{ .Values.controller.accessChanges | default "keep-serving" }}
            - --resync-interval={{ .Values.controller.resyncInterval }}
            - --full-resync-interval={{ .Values.controller.fullResyncInterval }}
            - {{ printf "--proxy-image=%s" (include "flaregate.image" .) | quote }}
            {{- range .Values.imagePullSecrets }}
            - --proxy-image-pull-secret={{ .name }}
            {{- end }}
            - {{ printf "--connector-image=%s" .Values.proxy.connectorImage | quote }}
            - --shared-plane-replicas={{ int .Values.proxy.replicas }}
            - {{ printf "--shared-plane-resources=%s" (toJson .Values.proxy.resources) | quote }}
            {{- with .Values.proxy.podSettings }}
            - {{ printf "--plane-pod-settings=%s" (toJson .) | quote }}
            {{- end }}
            - --render-network-policy={{ .Values.proxy.networkPolicy.enabled }}
            {{- with .Values.proxy.networkPolicy.monitoringNamespaceSelector }}
            - {{ printf "--monitoring-namespace-selector=%s" . | quote }}
            {{- end }}
            {{- with .Values.controller.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            {{- include "flaregate.env" . | nindent 12 }}
            {{- with .Values.controller.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            {{- include "flaregate.ports" . | nindent 12 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
