# For `promtool test rules`. Each case shows when an alert stays quiet, and when it fires.
rule_files: [../../charts/flaregate/monitoring/alerts.yaml]
tests:
  - name: one pod is enough
    interval: 1m
    input_series:
      - {series: 'flaregate_webhook_policy_file_broken{namespace="flaregate-system", pod="a"}', values: 0x2 stale}
      - {series: 'flaregate_webhook_policy_file_broken{namespace="flaregate-system", pod="b"}', values: 0x15 stale}
    alert_rule_test:
      - {alertname: FlaregateWebhookDown, eval_time: 15m}
      - alertname: FlaregateWebhookDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: flaregate-system}
            exp_annotations:
              summary: No webhook pod reports, so changes to cfgate.io objects are likely refused.
              description: Check the webhook's pods and the Secret with its certificate.

  - name: the pod with the oldest certificate counts
    interval: 1m
    input_series:
      # 14 days and an hour, and 90 days.
      - {series: 'flaregate_webhook_certificate_expiry_timestamp_seconds{namespace="flaregate-system", pod="a"}', values: 1213200x90}
      - {series: 'flaregate_webhook_certificate_expiry_timestamp_seconds{namespace="flaregate-system", pod="b"}', values: 7776000x90}
    alert_rule_test:
      - {alertname: FlaregateWebhookCertificateExpiring, eval_time: 59m}
      - alertname: FlaregateWebhookCertificateExpiring
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: flaregate-system}
            exp_annotations:
              summary: The webhook's certificate expires in less than 14 days.
              description: Check its Certificate in cert-manager, or renew the Secret that you gave the chart.

  - name: a policy file that is not repaired soon fires
    interval: 1m
    input_series:
      - {series: 'flaregate_webhook_policy_file_broken{namespace="flaregate-system"}', values: 1x3 0x5 1x10}
    alert_rule_test:
      - {alertname: FlaregateWebhookPolicyFileBroken, eval_time: 6m}
      - alertname: FlaregateWebhookPolicyFileBroken
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: flaregate-system}
            exp_annotations:
              summary: The webhook cannot load its changed policies.
              description: Running pods keep the earlier policies, and a new pod skips the broken ones. The log names the fault.

  - name: slow reviews fire once they are more than 1 in 100
    interval: 1m
    input_series:
      - {series: 'flaregate_admission_duration_seconds_bucket{namespace="flaregate-system", le="0.6561"}', values: 0+199x30 6150+180x30}
      - {series: 'flaregate_admission_duration_seconds_bucket{namespace="flaregate-system", le="1.9683"}', values: 0+200x61}
      - {series: 'flaregate_admission_duration_seconds_bucket{namespace="flaregate-system", le="+Inf"}', values: 0+200x61}
    alert_rule_test:
      - {alertname: FlaregateAdmissionSlow, eval_time: 30m}
      - alertname: FlaregateAdmissionSlow
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: flaregate-system}
            exp_annotations:
              summary: More than 1 in 100 admission reviews take over a second.
              description: Check the webhook's CPU, the cost of webhook.policies, and the API server's latency.
