# Prometheus rules for the control plane's /metrics, scraped as the job "nimbus".
groups:
  - name: nimbus
    rules:
      - alert: NimbusDown
        expr: up{job="nimbus"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Sandboxes go on, until their audit spools fill."
      - alert: NimbusDatabaseDown
        expr: nimbus_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its database, and answers 503."
      - alert: NimbusDiskShort
        expr: nimbus_disk_short == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The data folder of {{ $labels.instance }} has less free space than its reserve."
      - alert: NimbusRequestsFailing
        expr: >
          sum by (route) (rate(nimbus_requests_total{status=~"500|503|504"}[5m]))
          / sum by (route) (rate(nimbus_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the requests for {{ $labels.route }} fail."
      - alert: NimbusPolicyNotInForce
        expr: max(nimbus_policies_behind) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A stored policy or revocation has not reached the proxies of {{ $value }} sandboxes."
      - alert: NimbusProviderBarred
        expr: max by (provider) (nimbus_provider_barred) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.provider }} has not passed its security checks. `nimbus status` says why."
      - alert: NimbusProviderFailing
        expr: max by (provider) (nimbus_provider_breaker_open) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The breaker of {{ $labels.provider }} stays open."
      - alert: NimbusPoolEmpty
        expr: max by (namespace) (nimbus_pool_ready) == 0 and max by (namespace) (nimbus_pool_target) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The warm pool of {{ $labels.namespace }} is empty, so every claim starts cold."
      - alert: NimbusSandboxesUnhealthy
        expr: max(nimbus_sandboxes{state="unhealthy"}) / sum(max by (state) (nimbus_sandboxes)) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the sandboxes are unhealthy.
