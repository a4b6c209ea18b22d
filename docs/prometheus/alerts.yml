# Example alert rules for plbd. alerts-test.yml tests them: promtool test rules alerts-test.yml
groups:
  - name: plbd
    rules:
      - alert: PlbdDown
        expr: plbd_up == 0
        for: 5m
        annotations:
          summary: plbd is not answering. See systemctl status plbd.
      - alert: PlbdMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~".*plbd.prom"} > 300
        annotations:
          summary: plbd's metrics are old. See systemctl status plbd-metrics.timer.
      - alert: PlbdKeepsRestarting
        expr: resets(plbd_ticks_total[15m]) >= 3
        annotations:
          summary: plbd keeps restarting. See journalctl -u plbd.
      - alert: PlbdSettingsRefused
        expr: plbd_reload_failed == 1
        for: 5m
        annotations:
          summary: plbd has refused new settings, and would not start with them. See plbctl status.
      - alert: PlbdHindered
        expr: plbd_hindered == 1
        for: 15m
        annotations:
          summary: 'plbd answers, but is kept from holding threads: {{ $labels.cause }}. See plbctl status.'
      - alert: PlbdLeasesRefused
        expr: rate(plbd_leases_refused_total[5m]) > 0.1
        for: 10m
        annotations:
          summary: Leases are being refused. Is /run full?
      - alert: PlbdMaskWasSeen
        expr: increase(plbd_mask_wait_timeouts_total[15m]) > 0
        annotations:
          summary: A program may have been told of too few CPUs. See plbctl doctor.
      - alert: PlbdHoldingHurts
        expr: rate(plbd_guard_releases_total[15m]) > 0.8 * rate(plbd_leases_taken_total[15m])
        for: 30m
        annotations:
          summary: The guard ends most leases. See whether plbctl compare --live finds any gain.
      - alert: PlbdModelSetAside
        expr: plbd_forecast_uses_rule{target="any"} == 1 and plbd_forecast_model_error > plbd_forecast_rule_error
        for: 1h
        annotations:
          summary: The model does worse than the simple rule. Run plb-model retrain.
      - alert: PlbdCostly
        expr: rate(plbd_cpu_seconds_total[5m]) > 0.05
        for: 15m
        annotations:
          summary: plbd uses over 5% of a CPU. Raise balancer.interval.
  # "plbd is costing this service". Eight seconds of control windows are a hundred pairs.
  - name: plbd-services
    rules:
      - alert: PlbdCostsThroughput
        expr: >-
          (increase(plbd_control_progress_total{arm="held"}[1h]) / increase(plbd_control_seconds_total{arm="held"}[1h]))
          < ignoring (arm) 0.95 * (increase(plbd_control_progress_total{arm="free"}[1h]) / increase(plbd_control_seconds_total{arm="free"}[1h]))
          and ignoring (arm) increase(plbd_control_seconds_total{arm="free"}[1h]) > 8
        annotations:
          summary: '{{ $labels.service }} gets over 5% less done while plbd holds it. See plbctl gains.'
      - alert: PlbdCostsCpuTime
        expr: >-
          increase(plbd_service_cpu_seconds_total[1h]) > 1.05 * increase(plbd_service_stock_cpu_seconds_total[1h])
          and ignoring (arm) increase(plbd_control_seconds_total{arm="free"}[1h]) > 8
        annotations:
          summary: '{{ $labels.service }} needs over 5% more CPU time while plbd holds it. See plbctl gains.'
      # With goal = efficiency, raise the factor to suit max_latency.
      - alert: PlbdCostsLatency
        expr: >-
          histogram_quantile(0.99, increase(plbd_control_request_seconds_bucket{arm="held"}[6h]))
          > ignoring (arm) 1.5 * histogram_quantile(0.99, increase(plbd_control_request_seconds_bucket{arm="free"}[6h]))
          and ignoring (arm) increase(plbd_control_request_seconds_count{arm="free"}[6h]) > 10000
        annotations:
          summary: The p99 of {{ $labels.service }} is half as long again while plbd holds it. See plbctl gains.
      - alert: PlbdTrialsCostWork
        expr: increase(plbd_service_trial_seconds_total[1h]) - increase(plbd_service_trial_stock_seconds_total[1h]) > 36
        annotations:
          summary: Trials cost {{ $labels.service }} over 1% of its work. See plbctl gains.
