# Alerts on the nodes' /metrics. docs/on-call.md gives each one's cause and cure, and rules.test.yml tests each.
groups:
  - name: heliograph
    rules:
      - alert: HeliographNoNodeReady
        expr: absent(heliograph_ready == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node is ready, so no message is accepted.

      - alert: HeliographNodeDown
        expr: up{job="heliograph"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.instance }} does not answer.

      - alert: HeliographNodeNotReady
        expr: heliograph_ready == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.instance }} is not ready.

      - alert: HeliographLeaseLost
        expr: increase(heliograph_fenced_total[15m]) > 1
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.instance }} keeps losing its lease.

      - alert: HeliographTaskFailing
        expr: sum by (instance, kind) (increase(heliograph_task_restarts_total[10m])) > 3
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} task keeps failing on {{ $labels.instance }}.

      - alert: HeliographKafkaSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(heliograph_store_seconds_bucket[5m]))) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Kafka takes over a second to store messages from {{ $labels.instance }}.

      - alert: HeliographDiskFull
        expr: max(heliograph_disk_full) == 1
        labels: {severity: critical}
        annotations:
          summary: A disk is nearly full, so new messages are refused.

      - alert: HeliographDiskFilling
        expr: min by (holds, place) (predict_linear(heliograph_disk_free_bytes[30m], 6 * 3600)) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The disk of {{ $labels.holds }} at {{ $labels.place }} will be full within six hours.

      - alert: HeliographOverloaded
        expr: max(heliograph_sender_limit) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The gateway cannot keep up, and slows its heaviest senders.

      - alert: HeliographStageBehind
        expr: sum by (topic) (heliograph_queue_depth{topic=~"tracker|.*incoming-.*messages|.*customer-accounts"}) > 100000
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 100,000 records of {{ $labels.topic }} wait.

      # A counter with labels appears only at its first event, which increase() alone would miss.
      - alert: HeliographRecordsLost
        expr: |-
          sum by (topic) (
            increase(heliograph_records_lost_total[15m]) > 0
            or (heliograph_records_lost_total > 0 unless heliograph_records_lost_total offset 15m)
          )
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted or lost records of {{ $labels.topic }} before they were read.

      - alert: HeliographDeadLetters
        expr: |-
          sum by (topic) (
            increase(heliograph_dead_letters_total[15m]) > 0
            or (heliograph_dead_letters_total > 0 unless heliograph_dead_letters_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: Records of {{ $labels.topic }} were set aside as dead letters.

      - alert: HeliographDatabaseRestored
        expr: sum(increase(heliograph_database_restores_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The database was restored, or is the wrong one.

      # A provider that is disabled, or whose messages all fail over, wakes nobody. The audit tells of the latter.
      - alert: HeliographProviderDown
        expr: |-
          sum by (provider) (
            label_replace(heliograph_queue_depth{topic=~".*supplier-outgoing[.].*"}, "provider", "$1", "topic", ".*outgoing[.]([^.]+)[.].*")
          ) > 0
          unless sum by (provider) (heliograph_provider_binds) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Messages wait for provider {{ $labels.provider }}, which has no open bind.

      - alert: HeliographProviderQueueLong
        expr: |-
          sum by (provider) (
            label_replace(heliograph_queue_depth{topic=~".*supplier-outgoing[.].*"}, "provider", "$1", "topic", ".*outgoing[.]([^.]+)[.].*")
          )
          > 900 * sum by (provider) (rate(heliograph_submits_total[5m])) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The queue of provider {{ $labels.provider }} is over 15 minutes long.

      - alert: HeliographProviderRefusing
        expr: |-
          sum by (provider) (increase(heliograph_submit_errors_total{provider!="heliograph-canary"}[5m]))
          > 0.1 * (sum by (provider) (increase(heliograph_submits_total[5m])) >= 20)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Provider {{ $labels.provider }} refuses or ignores over a tenth of its submits.

      - alert: HeliographProviderNotDelivering
        expr: |-
          sum by (provider) (increase(heliograph_outcomes_total{status=~"undelivered|rejected|expired|unknown", provider!=""}[15m]))
          > 0.5 * (sum by (provider) (increase(heliograph_outcomes_total[15m])) >= 20)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over half of the messages that ended at provider {{ $labels.provider }} were not delivered.

      - alert: HeliographProviderBelowFloor
        expr: max by (provider, country) (heliograph_provider_below_floor{customer=""}) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Provider {{ $labels.provider }} is below its quality floor in {{ or $labels.country "all countries" }}.

      - alert: HeliographReceiptsUnmatched
        expr: sum(increase(heliograph_orphan_receipts_total[30m])) > 100
        labels: {severity: warning}
        annotations:
          summary: Over 100 receipts in half an hour matched no message.

      - alert: HeliographPumping
        expr: max by (customer, country) (heliograph_pumping_messages) > 0
        labels: {severity: critical}
        annotations:
          summary: Customer {{ $labels.customer }} sends to {{ $labels.country }} as if it were pumped, or its key were stolen.

      - alert: HeliographCustomerRefused
        expr: sum by (customer, reason) (increase(heliograph_refused_total[5m])) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Many messages of customer {{ $labels.customer }} are refused as {{ $labels.reason }}.

      - alert: HeliographCustomerUnreachable
        expr: |-
          sum by (customer, way) (rate(heliograph_deliveries_total{result="refused"}[10m])) > 0
          unless sum by (customer, way) (rate(heliograph_deliveries_total{result="taken"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Customer {{ $labels.customer }} takes no receipt or reply by {{ $labels.way }}.

      - alert: HeliographLoginsFailing
        expr: sum(rate(heliograph_failed_logins_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over one login a second fails.

      - alert: HeliographScheduleLate
        expr: histogram_quantile(0.9, sum by (le) (rate(heliograph_schedule_lateness_seconds_bucket[5m]))) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Scheduled messages are released over a minute late.
