# A Prometheus rule file. The chart puts its own namespace in place of flaregate-system.
groups:
  - name: flaregate-operator
    rules:
      - alert: FlaregateNoLeader
        expr: absent(flaregate_leader{namespace="flaregate-system"} == 1)
        for: 5m
        labels: {severity: critical, namespace: "flaregate-system"}
        annotations:
          summary: No operator is leading, so no change reaches Cloudflare.
          description: Published routes keep working. Check the operator's pods and the Lease cfgate.io.

      - alert: FlaregateResourceNotReady
        expr: min by (namespace, kind, resource_namespace, name) (flaregate_resource_ready{namespace="flaregate-system"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.resource_namespace }}/{{ $labels.name }} is not ready."
          description: Its conditions give the cause.

      - alert: FlaregateResourcePaused
        expr: max by (namespace, kind, resource_namespace, name) (flaregate_resource_paused{namespace="flaregate-system"}) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.resource_namespace }}/{{ $labels.name }} is still paused."
          description: Nothing is published or withdrawn for it until cfgate.io/paused is removed.

      - alert: FlaregateDNSRecordsFailing
        expr: max by (namespace, resource_namespace, name) (flaregate_dns_records{namespace="flaregate-system", state="failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "CloudflareDNS {{ $labels.resource_namespace }}/{{ $labels.name }} cannot publish {{ $value }} of its records."
          description: Its status lists each record with the cause.

      - alert: FlaregateConnectorsBehind
        expr: max by (namespace, kind, resource_namespace, name) (flaregate_tunnel_stale_connectors{namespace="flaregate-system"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} connectors of {{ $labels.kind }} {{ $labels.resource_namespace }}/{{ $labels.name }} serve an old configuration."
          description: Deleted routes may still be served. The connectors' logs say why they reject the new one.

      - alert: FlaregateRoutesLeftOut
        expr: max by (namespace, kind, resource_namespace, name) (flaregate_routes_left_out{namespace="flaregate-system"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.resource_namespace }}/{{ $labels.name }} has no room for {{ $value }} of its routes."
          description: Their Accepted condition has the reason LeftOut, and names the limit.

      - alert: FlaregateCloudflareFailing
        expr: |
          sum by (namespace) (rate(flaregate_cloudflare_requests_total{namespace="flaregate-system", status=~"5..|none"}[15m]))
            / sum by (namespace) (rate(flaregate_cloudflare_requests_total{namespace="flaregate-system"}[15m]))
            > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most calls to Cloudflare get a server error or no answer.
          description: Check the operator's egress and Cloudflare's status page.

      - alert: FlaregateCloudflareThrottled
        expr: sum by (namespace) (rate(flaregate_cloudflare_throttled_total{namespace="flaregate-system"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Changes keep waiting for Cloudflare's rate limit.
          description: Give flaregate a token that no other tool shares the limit of, or raise controller.resyncInterval.

  - name: flaregate-webhook
    rules:
      - alert: FlaregateWebhookDown
        expr: absent(flaregate_webhook_policy_file_broken{namespace="flaregate-system"})
        for: 5m
        labels: {severity: critical, namespace: "flaregate-system"}
        annotations:
          summary: No webhook pod reports, so changes to cfgate.io objects are likely refused.
          description: Check the webhook's pods and the Secret with its certificate.

      - alert: FlaregateWebhookCertificateExpiring
        expr: min by (namespace) (flaregate_webhook_certificate_expiry_timestamp_seconds{namespace="flaregate-system"}) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires in less than 14 days.
          description: Check its Certificate in cert-manager, or renew the Secret that you gave the chart.

      - alert: FlaregateWebhookPolicyFileBroken
        expr: max by (namespace) (flaregate_webhook_policy_file_broken{namespace="flaregate-system"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The webhook cannot load its changed policies.
          description: Running pods keep the earlier policies, and a new pod skips the broken ones. The log names the fault.

      - alert: FlaregateAdmissionSlow
        expr: |
          histogram_quantile(0.99,
            sum by (namespace, le) (rate(flaregate_admission_duration_seconds_bucket{namespace="flaregate-system"}[10m]))
          ) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than 1 in 100 admission reviews take over a second.
          description: Check the webhook's CPU, the cost of webhook.policies, and the API server's latency.
