# For `promtool test rules`. Each case shows when an alert stays quiet, and when it fires.
rule_files: [../../charts/flaregate/monitoring/alerts.yaml]
tests:
  - name: a failover is quiet, and a standby alone is not
    interval: 1m
    input_series:
      - {series: 'flaregate_leader{namespace="flaregate-system", pod="a"}', values: 1x5 stale}
      - {series: 'flaregate_leader{namespace="flaregate-system", pod="b"}', values: 0x7 1x11 stale}
      - {series: 'flaregate_leader{namespace="flaregate-system", pod="c"}', values: 0x40}
      - {series: 'flaregate_leader{namespace="another", pod="a"}', values: 1x40}
    alert_rule_test:
      - {alertname: FlaregateNoLeader, eval_time: 7m}
      - {alertname: FlaregateNoLeader, eval_time: 15m}
      - alertname: FlaregateNoLeader
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: flaregate-system}
            exp_annotations:
              summary: No operator is leading, so no change reaches Cloudflare.
              description: Published routes keep working. Check the operator's pods and the Lease cfgate.io.

  - name: a resource that stays unready is named, across a change of leader
    interval: 1m
    input_series:
      - series: flaregate_resource_ready{namespace="flaregate-system", pod="a", kind="CloudflareTunnel", resource_namespace="edge", name="main"}
        values: 0x9 stale
      - series: flaregate_resource_ready{namespace="flaregate-system", pod="b", kind="CloudflareTunnel", resource_namespace="edge", name="main"}
        values: _x10 0x20
      - series: flaregate_resource_ready{namespace="flaregate-system", pod="b", kind="CloudflareDNS", resource_namespace="edge", name="main"}
        values: _x10 0x3 1x20
    alert_rule_test:
      - {alertname: FlaregateResourceNotReady, eval_time: 14m}
      - alertname: FlaregateResourceNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: flaregate-system, kind: CloudflareTunnel, resource_namespace: edge, name: main}
            exp_annotations:
              summary: CloudflareTunnel edge/main is not ready.
              description: Its conditions give the cause.

  - name: a connector that catches up is quiet, and one that stays behind is not
    interval: 1m
    input_series:
      - series: flaregate_tunnel_stale_connectors{namespace="flaregate-system", kind="CloudflareTunnel", resource_namespace="edge", name="main"}
        values: 1x2 0x7 2x20
    alert_rule_test:
      - {alertname: FlaregateConnectorsBehind, eval_time: 12m}
      - alertname: FlaregateConnectorsBehind
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: flaregate-system, kind: CloudflareTunnel, resource_namespace: edge, name: main}
            exp_annotations:
              summary: 2 connectors of CloudflareTunnel edge/main serve an old configuration.
              description: Deleted routes may still be served. The connectors' logs say why they reject the new one.

  - name: routes that stay left out fire, and a passing overload does not
    interval: 1m
    input_series:
      - series: flaregate_routes_left_out{namespace="flaregate-system", kind="CloudflareTunnel", resource_namespace="edge", name="main", from="document"}
        values: 1x2 0x7 3x20
    alert_rule_test:
      - {alertname: FlaregateRoutesLeftOut, eval_time: 12m}
      - alertname: FlaregateRoutesLeftOut
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: flaregate-system, kind: CloudflareTunnel, resource_namespace: edge, name: main}
            exp_annotations:
              summary: CloudflareTunnel edge/main has no room for 3 of its routes.
              description: Their Accepted condition has the reason LeftOut, and names the limit.

  - name: failed records count, and pending ones do not
    interval: 1m
    input_series:
      - series: flaregate_dns_records{namespace="flaregate-system", resource_namespace="edge", name="main", state="pending"}
        values: 9x40
      - series: flaregate_dns_records{namespace="flaregate-system", resource_namespace="edge", name="main", state="failed"}
        values: 0x20 2x20
    alert_rule_test:
      - {alertname: FlaregateDNSRecordsFailing, eval_time: 20m}
      - alertname: FlaregateDNSRecordsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: flaregate-system, resource_namespace: edge, name: main}
            exp_annotations:
              summary: CloudflareDNS edge/main cannot publish 2 of its records.
              description: Its status lists each record with the cause.

  - name: an outage fires, and refusals and occasional errors do not
    interval: 1m
    input_series:
      - {series: 'flaregate_cloudflare_requests_total{namespace="flaregate-system", status="404"}', values: 0+9x30 270x40}
      - {series: 'flaregate_cloudflare_requests_total{namespace="flaregate-system", status="502"}', values: 0+1x30 30x40}
      - {series: 'flaregate_cloudflare_requests_total{namespace="flaregate-system", status="none"}', values: 0x30 0+9x40}
    alert_rule_test:
      - {alertname: FlaregateCloudflareFailing, eval_time: 30m}
      - alertname: FlaregateCloudflareFailing
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: flaregate-system}
            exp_annotations:
              summary: Most calls to Cloudflare get a server error or no answer.
              description: Check the operator's egress and Cloudflare's status page.

  - name: lasting throttling fires, and one burst does not
    interval: 1m
    input_series:
      - {series: 'flaregate_cloudflare_throttled_total{namespace="flaregate-system"}', values: 0+50x10 500x30 500+1x40}
    alert_rule_test:
      - {alertname: FlaregateCloudflareThrottled, eval_time: 35m}
      - alertname: FlaregateCloudflareThrottled
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: flaregate-system}
            exp_annotations:
              summary: Changes keep waiting for Cloudflare's rate limit.
              description: Give flaregate a token that no other tool shares the limit of, or raise controller.resyncInterval.

  - name: a pause for an incident is quiet, and a forgotten one is not
    interval: 1m
    input_series:
      - series: flaregate_resource_paused{namespace="flaregate-system", kind="CloudflareTunnel", resource_namespace="edge", name="main"}
        values: 1x300
      - series: flaregate_resource_paused{namespace="flaregate-system", kind="CloudflareDNS", resource_namespace="edge", name="main"}
        values: 1x60 0x240
    alert_rule_test:
      - {alertname: FlaregateResourcePaused, eval_time: 3h}
      - alertname: FlaregateResourcePaused
        eval_time: 5h
        exp_alerts:
          - exp_labels: {severity: warning, namespace: flaregate-system, kind: CloudflareTunnel, resource_namespace: edge, name: main}
            exp_annotations:
              summary: CloudflareTunnel edge/main is still paused.
              description: Nothing is published or withdrawn for it until cfgate.io/paused is removed.
