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
