# `promtool test rules rules.test.yml`. A sample is a minute. Each alert is silent at first, fires for the faulty
# subject and not for the sound ones beside it, and ends.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: HeliographNoNodeReady
    interval: 1m
    input_series:
      - {series: 'heliograph_ready{job="heliograph", instance="a"}', values: 1x4 0x15 1x40}
      - {series: 'heliograph_ready{job="heliograph", instance="b"}', values: 0x60}
    alert_rule_test:
      - {alertname: HeliographNoNodeReady, eval_time: 0m}
      - alertname: HeliographNoNodeReady
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No node is ready, so no message is accepted."}
      - {alertname: HeliographNoNodeReady, eval_time: 59m}

  - name: HeliographNodeDown
    interval: 1m
    input_series:
      - {series: 'up{job="heliograph", instance="a"}', values: 1x4 0x15 1x40}
      - {series: 'up{job="heliograph", instance="restarted"}', values: 1x8 0 0 1x50}
    alert_rule_test:
      - {alertname: HeliographNodeDown, eval_time: 0m}
      - alertname: HeliographNodeDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: heliograph, instance: a}
            exp_annotations: {summary: "Node a does not answer."}
      - {alertname: HeliographNodeDown, eval_time: 59m}

  - name: HeliographNodeNotReady
    interval: 1m
    input_series:
      - {series: 'heliograph_ready{job="heliograph", instance="a"}', values: 1x4 0x15 1x40}
      - {series: 'heliograph_ready{job="heliograph", instance="restarted"}', values: 1x8 0 0 1x50}
    alert_rule_test:
      - {alertname: HeliographNodeNotReady, eval_time: 0m}
      - alertname: HeliographNodeNotReady
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: heliograph, instance: a}
            exp_annotations: {summary: "Node a is not ready."}
      - {alertname: HeliographNodeNotReady, eval_time: 59m}

  - name: HeliographLeaseLost
    interval: 1m
    input_series:
      - {series: 'heliograph_fenced_total{job="heliograph", instance="a"}', values: 0x4 1 2 3x54}
      - {series: 'heliograph_fenced_total{job="heliograph", instance="b"}', values: 0x4 0x55}
    alert_rule_test:
      - {alertname: HeliographLeaseLost, eval_time: 0m}
      - alertname: HeliographLeaseLost
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: heliograph, instance: a}
            exp_annotations: {summary: "Node a keeps losing its lease."}
      - {alertname: HeliographLeaseLost, eval_time: 59m}

  - name: HeliographTaskFailing
    interval: 1m
    input_series:
      - {series: 'heliograph_task_restarts_total{job="heliograph", instance="a", kind="tracker"}', values: 1+1x9 10x50}
      - {series: 'heliograph_task_restarts_total{job="heliograph", instance="a", kind="router"}', values: 1x4 2x55}
    alert_rule_test:
      - {alertname: HeliographTaskFailing, eval_time: 0m}
      - alertname: HeliographTaskFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: tracker}
            exp_annotations: {summary: "The tracker task keeps failing on a."}
      - {alertname: HeliographTaskFailing, eval_time: 59m}

  - name: HeliographKafkaSlow
    interval: 1m
    input_series:
      - {series: 'heliograph_store_seconds_bucket{job="heliograph", instance="a", le="1.0"}', values: 0x20 0+60x40}
      - {series: 'heliograph_store_seconds_bucket{job="heliograph", instance="a", le="2.5"}', values: 0+60x60}
      - {series: 'heliograph_store_seconds_bucket{job="heliograph", instance="a", le="+Inf"}', values: 0+60x60}
      - {series: 'heliograph_store_seconds_bucket{job="heliograph", instance="b", le="1.0"}', values: 0+60x60}
      - {series: 'heliograph_store_seconds_bucket{job="heliograph", instance="b", le="2.5"}', values: 0+60x60}
      - {series: 'heliograph_store_seconds_bucket{job="heliograph", instance="b", le="+Inf"}', values: 0+60x60}
    alert_rule_test:
      - {alertname: HeliographKafkaSlow, eval_time: 0m}
      - alertname: HeliographKafkaSlow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Kafka takes over a second to store messages from a."}
      - {alertname: HeliographKafkaSlow, eval_time: 59m}

  - name: HeliographDiskFull
    interval: 1m
    input_series:
      - {series: 'heliograph_disk_full{job="heliograph", instance="a"}', values: 0x4 1x15 0x40}
      - {series: 'heliograph_disk_full{job="heliograph", instance="b"}', values: 0x60}
    alert_rule_test:
      - {alertname: HeliographDiskFull, eval_time: 0m}
      - alertname: HeliographDiskFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "A disk is nearly full, so new messages are refused."}
      - {alertname: HeliographDiskFull, eval_time: 59m}

  - name: HeliographDiskFilling
    interval: 1m
    input_series:
      - {series: 'heliograph_disk_free_bytes{job="heliograph", instance="a", holds="Kafka", place="/data"}', values: 100000-1000x20 80000x40}
      - {series: 'heliograph_disk_free_bytes{job="heliograph", instance="a", holds="the database", place="/db"}', values: 100000-10x60}
    alert_rule_test:
      - {alertname: HeliographDiskFilling, eval_time: 0m}
      - alertname: HeliographDiskFilling
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, holds: Kafka, place: /data}
            exp_annotations: {summary: "The disk of Kafka at /data will be full within six hours."}
      - {alertname: HeliographDiskFilling, eval_time: 59m}

  - name: HeliographOverloaded
    interval: 1m
    input_series:
      - {series: 'heliograph_sender_limit{job="heliograph", instance="a"}', values: 0x4 900x15 0x40}
      - {series: 'heliograph_sender_limit{job="heliograph", instance="b"}', values: 0x60}
    alert_rule_test:
      - {alertname: HeliographOverloaded, eval_time: 0m}
      - alertname: HeliographOverloaded
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The gateway cannot keep up, and slows its heaviest senders."}
      - {alertname: HeliographOverloaded, eval_time: 59m}

  - name: HeliographStageBehind
    interval: 1m
    input_series:
      - {series: 'heliograph_queue_depth{job="heliograph", instance="a", topic="customer-incoming-messages"}', values: 200000x20 0x40}
      - {series: 'heliograph_queue_depth{job="heliograph", instance="a", topic="supplier-outgoing.acme.bulk"}', values: 200000x60}
    alert_rule_test:
      - {alertname: HeliographStageBehind, eval_time: 0m}
      - alertname: HeliographStageBehind
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, topic: customer-incoming-messages}
            exp_annotations: {summary: "Over 100,000 records of customer-incoming-messages wait."}
      - {alertname: HeliographStageBehind, eval_time: 59m}

  - name: HeliographRecordsLost
    interval: 1m
    input_series:
      - {series: 'heliograph_records_lost_total{job="heliograph", instance="a", topic="message-events"}', values: _x5 3x55}
    alert_rule_test:
      - {alertname: HeliographRecordsLost, eval_time: 0m}
      - alertname: HeliographRecordsLost
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, topic: message-events}
            exp_annotations: {summary: "Kafka deleted or lost records of message-events before they were read."}
      - {alertname: HeliographRecordsLost, eval_time: 59m}

  - name: HeliographDeadLetters
    interval: 1m
    input_series:
      - {series: 'heliograph_dead_letters_total{job="heliograph", instance="a", topic="customer-deliveries"}', values: _x5 1x20 2x34}
    alert_rule_test:
      - {alertname: HeliographDeadLetters, eval_time: 0m}
      - alertname: HeliographDeadLetters
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, topic: customer-deliveries}
            exp_annotations: {summary: "Records of customer-deliveries were set aside as dead letters."}
      - {alertname: HeliographDeadLetters, eval_time: 59m}

  - name: HeliographDatabaseRestored
    interval: 1m
    input_series:
      - {series: 'heliograph_database_restores_total{job="heliograph", instance="a"}', values: 0x4 2x55}
    alert_rule_test:
      - {alertname: HeliographDatabaseRestored, eval_time: 0m}
      - alertname: HeliographDatabaseRestored
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The database was restored, or is the wrong one."}
      - {alertname: HeliographDatabaseRestored, eval_time: 59m}

  - name: HeliographProviderDown
    interval: 1m
    input_series:
      - {series: 'heliograph_queue_depth{job="heliograph", instance="a", topic="supplier-outgoing.acme.normal"}', values: 40x20 0x40}
      - {series: 'heliograph_queue_depth{job="heliograph", instance="a", topic="supplier-outgoing.busy.bulk"}', values: 40x60}
      - {series: 'heliograph_provider_binds{job="heliograph", instance="a", provider="busy"}', values: 0x60}
      - {series: 'heliograph_provider_binds{job="heliograph", instance="b", provider="busy"}', values: 1x60}
      - {series: 'heliograph_provider_binds{job="heliograph", instance="a", provider="disabled"}', values: 0x60}
    alert_rule_test:
      - {alertname: HeliographProviderDown, eval_time: 0m}
      - alertname: HeliographProviderDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, provider: acme}
            exp_annotations: {summary: "Messages wait for provider acme, which has no open bind."}
      - {alertname: HeliographProviderDown, eval_time: 59m}

  - name: HeliographProviderQueueLong
    interval: 1m
    input_series:
      - {series: 'heliograph_queue_depth{job="heliograph", instance="a", topic="supplier-outgoing.acme.normal"}', values: 5000x20 0x40}
      - {series: 'heliograph_submits_total{job="heliograph", instance="a", provider="acme"}', values: 0+60x60}
      - {series: 'heliograph_queue_depth{job="heliograph", instance="a", topic="supplier-outgoing.fast.normal"}', values: 5000x60}
      - {series: 'heliograph_submits_total{job="heliograph", instance="a", provider="fast"}', values: 0+6000x60}
    alert_rule_test:
      - {alertname: HeliographProviderQueueLong, eval_time: 0m}
      - alertname: HeliographProviderQueueLong
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, provider: acme}
            exp_annotations: {summary: "The queue of provider acme is over 15 minutes long."}
      - {alertname: HeliographProviderQueueLong, eval_time: 59m}

  - name: HeliographProviderRefusing
    interval: 1m
    input_series:
      - {series: 'heliograph_submit_errors_total{job="heliograph", instance="a", provider="acme", status="0x58"}', values: 0+30x20 600x40}
      - {series: 'heliograph_submits_total{job="heliograph", instance="a", provider="acme"}', values: 0+100x60}
      - {series: 'heliograph_submit_errors_total{job="heliograph", instance="a", provider="few", status="0x58"}', values: 0+1x60}
      - {series: 'heliograph_submits_total{job="heliograph", instance="a", provider="few"}', values: 0+1x60}
      - {series: 'heliograph_submit_errors_total{job="heliograph", instance="a", provider="fine", status="0x58"}', values: 0+5x60}
      - {series: 'heliograph_submits_total{job="heliograph", instance="a", provider="fine"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: HeliographProviderRefusing, eval_time: 0m}
      - alertname: HeliographProviderRefusing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, provider: acme}
            exp_annotations: {summary: "Provider acme refuses or ignores over a tenth of its submits."}
      - {alertname: HeliographProviderRefusing, eval_time: 59m}

  - name: HeliographProviderNotDelivering
    interval: 1m
    input_series:
      - {series: 'heliograph_outcomes_total{job="heliograph", instance="a", provider="acme", status="undelivered"}', values: 0+30x20 600x40}
      - {series: 'heliograph_outcomes_total{job="heliograph", instance="a", provider="acme", status="delivered"}', values: 0+10x60}
      - {series: 'heliograph_outcomes_total{job="heliograph", instance="a", provider="few", status="undelivered"}', values: 0+1x60}
      - {series: 'heliograph_outcomes_total{job="heliograph", instance="a", provider="fine", status="undelivered"}', values: 0+5x60}
      - {series: 'heliograph_outcomes_total{job="heliograph", instance="a", provider="fine", status="delivered"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: HeliographProviderNotDelivering, eval_time: 0m}
      - alertname: HeliographProviderNotDelivering
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, provider: acme}
            exp_annotations: {summary: "Over half of the messages that ended at provider acme were not delivered."}
      - {alertname: HeliographProviderNotDelivering, eval_time: 59m}

  - name: HeliographProviderBelowFloor
    interval: 1m
    input_series:
      - {series: 'heliograph_provider_below_floor{job="heliograph", instance="a", provider="acme", country="GB", customer=""}', values: 1x20 0x40}
      - {series: 'heliograph_provider_below_floor{job="heliograph", instance="a", provider="other", country="GB", customer="shop"}', values: 1x60}
    alert_rule_test:
      - {alertname: HeliographProviderBelowFloor, eval_time: 0m}
      - alertname: HeliographProviderBelowFloor
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, provider: acme, country: GB}
            exp_annotations: {summary: "Provider acme is below its quality floor in GB."}
      - {alertname: HeliographProviderBelowFloor, eval_time: 59m}

  - name: HeliographReceiptsUnmatched
    interval: 1m
    input_series:
      - {series: 'heliograph_orphan_receipts_total{job="heliograph", instance="a"}', values: 0x4 0+50x5 250x50}
    alert_rule_test:
      - {alertname: HeliographReceiptsUnmatched, eval_time: 0m}
      - alertname: HeliographReceiptsUnmatched
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Over 100 receipts in half an hour matched no message."}
      - {alertname: HeliographReceiptsUnmatched, eval_time: 59m}

  - name: HeliographPumping
    interval: 1m
    input_series:
      - {series: 'heliograph_pumping_messages{job="heliograph", instance="a", customer="shop", country="TJ", kind="new-country"}', values: _x5 300x15 0x40}
    alert_rule_test:
      - {alertname: HeliographPumping, eval_time: 0m}
      - alertname: HeliographPumping
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, customer: shop, country: TJ}
            exp_annotations: {summary: "Customer shop sends to TJ as if it were pumped, or its key were stolen."}
      - {alertname: HeliographPumping, eval_time: 59m}

  - name: HeliographCustomerRefused
    interval: 1m
    input_series:
      - {series: 'heliograph_refused_total{job="heliograph", instance="a", customer="shop", reason="no_route"}', values: 0+60x20 1200x40}
      - {series: 'heliograph_refused_total{job="heliograph", instance="a", customer="clinic", reason="no_route"}', values: 0+2x60}
    alert_rule_test:
      - {alertname: HeliographCustomerRefused, eval_time: 0m}
      - alertname: HeliographCustomerRefused
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, customer: shop, reason: no_route}
            exp_annotations: {summary: "Many messages of customer shop are refused as no_route."}
      - {alertname: HeliographCustomerRefused, eval_time: 59m}

  - name: HeliographCustomerUnreachable
    interval: 1m
    input_series:
      - {series: 'heliograph_deliveries_total{job="heliograph", instance="a", customer="shop", way="webhook", result="refused"}', values: 0+1x20 20x40}
      - {series: 'heliograph_deliveries_total{job="heliograph", instance="a", customer="clinic", way="webhook", result="refused"}', values: 0+1x60}
      - {series: 'heliograph_deliveries_total{job="heliograph", instance="a", customer="clinic", way="webhook", result="taken"}', values: 0+9x60}
    alert_rule_test:
      - {alertname: HeliographCustomerUnreachable, eval_time: 0m}
      - alertname: HeliographCustomerUnreachable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, customer: shop, way: webhook}
            exp_annotations: {summary: "Customer shop takes no receipt or reply by webhook."}
      - {alertname: HeliographCustomerUnreachable, eval_time: 59m}

  - name: HeliographLoginsFailing
    interval: 1m
    input_series:
      - {series: 'heliograph_failed_logins_total{job="heliograph", instance="a"}', values: 0+120x20 2400+6x40}
    alert_rule_test:
      - {alertname: HeliographLoginsFailing, eval_time: 0m}
      - alertname: HeliographLoginsFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Over one login a second fails."}
      - {alertname: HeliographLoginsFailing, eval_time: 59m}

  - name: HeliographScheduleLate
    interval: 1m
    input_series:
      - {series: 'heliograph_schedule_lateness_seconds_bucket{job="heliograph", instance="a", le="60.0"}', values: 0x20 0+60x40}
      - {series: 'heliograph_schedule_lateness_seconds_bucket{job="heliograph", instance="a", le="600.0"}', values: 0+60x60}
      - {series: 'heliograph_schedule_lateness_seconds_bucket{job="heliograph", instance="a", le="+Inf"}', values: 0+60x60}
    alert_rule_test:
      - {alertname: HeliographScheduleLate, eval_time: 0m}
      - alertname: HeliographScheduleLate
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Scheduled messages are released over a minute late."}
      - {alertname: HeliographScheduleLate, eval_time: 59m}
