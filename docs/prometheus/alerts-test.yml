# In each test, the alert fires for the host "sick" and not for the host "well", nor for "new", which has too few pairs.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'plbd_up{instance="sick"}', values: 0x70}
      - {series: 'plbd_up{instance="well"}', values: 1x70}
    alert_rule_test:
      - alertname: PlbdDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: sick}
            exp_annotations:
              summary: plbd is not answering. See systemctl status plbd.
  - interval: 1m
    input_series:
      - {series: 'node_textfile_mtime_seconds{instance="sick", file="plbd.prom"}', values: 0x70}
      - {series: 'node_textfile_mtime_seconds{instance="well", file="plbd.prom"}', values: 0+60x70}
    alert_rule_test:
      - alertname: PlbdMetricsStale
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: sick, file: plbd.prom}
            exp_annotations:
              summary: plbd's metrics are old. See systemctl status plbd-metrics.timer.
  - interval: 1m
    input_series:
      - {series: 'plbd_ticks_total{instance="sick"}', values: 9 1 9 1 9 1 2+1x9}
      - {series: 'plbd_ticks_total{instance="well"}', values: 9 1+9x70}
    alert_rule_test:
      - alertname: PlbdKeepsRestarting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: sick}
            exp_annotations:
              summary: plbd keeps restarting. See journalctl -u plbd.
  - interval: 1m
    input_series:
      - {series: 'plbd_hindered{instance="sick", cause="refused"}', values: 1x70}
      - {series: 'plbd_hindered{instance="well", cause="refused"}', values: 1 1 0x70}
    alert_rule_test:
      - alertname: PlbdHindered
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, cause: refused}
            exp_annotations:
              summary: 'plbd answers, but is kept from holding threads: refused. See plbctl status.'
  - interval: 1m
    input_series:
      - {series: 'plbd_leases_refused_total{instance="sick"}', values: 0+60x70}
      - {series: 'plbd_leases_refused_total{instance="well"}', values: 0+1x70}
    alert_rule_test:
      - alertname: PlbdLeasesRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick}
            exp_annotations:
              summary: Leases are being refused. Is /run full?
  - interval: 1m
    input_series:
      - {series: 'plbd_mask_wait_timeouts_total{instance="sick"}', values: 0x10 1x60}
      - {series: 'plbd_mask_wait_timeouts_total{instance="well"}', values: 3x70}
    alert_rule_test:
      - alertname: PlbdMaskWasSeen
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick}
            exp_annotations:
              summary: A program may have been told of too few CPUs. See plbctl doctor.
  - interval: 1m
    input_series:
      - {series: 'plbd_guard_releases_total{instance="sick"}', values: 0+9x70}
      - {series: 'plbd_guard_releases_total{instance="well"}', values: 0+2x70}
      - {series: 'plbd_leases_taken_total{instance="sick"}', values: 0+10x70}
      - {series: 'plbd_leases_taken_total{instance="well"}', values: 0+10x70}
    alert_rule_test:
      - alertname: PlbdHoldingHurts
        eval_time: 50m
        exp_alerts:
          - exp_labels: {instance: sick}
            exp_annotations:
              summary: The guard ends most leases. See whether plbctl compare --live finds any gain.
  - interval: 1m
    input_series:
      - {series: 'plbd_forecast_model_error{instance="sick", target="any"}', values: 0.3x70}
      - {series: 'plbd_forecast_rule_error{instance="sick", target="any"}', values: 0.2x70}
      - {series: 'plbd_forecast_model_error{instance="well", target="any"}', values: 0.1x70}
      - {series: 'plbd_forecast_rule_error{instance="well", target="any"}', values: 0.2x70}
      - {series: 'plbd_forecast_uses_rule{instance="sick", target="any"}', values: 1x70}
      - {series: 'plbd_forecast_uses_rule{instance="well", target="any"}', values: 1x70}
    alert_rule_test:
      - alertname: PlbdModelSetAside
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: sick, target: any}
            exp_annotations:
              summary: The model does worse than the simple rule. Run plb-model retrain.
  - interval: 1m
    input_series:
      - {series: 'plbd_cpu_seconds_total{instance="sick"}', values: 0+6x70}
      - {series: 'plbd_cpu_seconds_total{instance="well"}', values: 0+0.3x70}
    alert_rule_test:
      - alertname: PlbdCostly
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: sick}
            exp_annotations:
              summary: plbd uses over 5% of a CPU. Raise balancer.interval.
  - interval: 1m
    input_series:
      - {series: 'plbd_reload_failed{instance="sick"}', values: 1x10}
      - {series: 'plbd_reload_failed{instance="well"}', values: 1 0x9}
    alert_rule_test:
      - alertname: PlbdSettingsRefused
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: sick}
            exp_annotations:
              summary: plbd has refused new settings, and would not start with them. See plbctl status.
  - interval: 1m
    input_series:
      - {series: 'plbd_control_seconds_total{instance="sick", service="db", arm="held"}', values: 0+0.48x400}
      - {series: 'plbd_control_progress_total{instance="sick", service="db", arm="held"}', values: 0+0.432x400}
      - {series: 'plbd_control_seconds_total{instance="sick", service="db", arm="free"}', values: 0+0.48x400}
      - {series: 'plbd_control_progress_total{instance="sick", service="db", arm="free"}', values: 0+0.48x400}
      - {series: 'plbd_control_seconds_total{instance="well", service="db", arm="held"}', values: 0+0.48x400}
      - {series: 'plbd_control_progress_total{instance="well", service="db", arm="held"}', values: 0+0.528x400}
      - {series: 'plbd_control_seconds_total{instance="well", service="db", arm="free"}', values: 0+0.48x400}
      - {series: 'plbd_control_progress_total{instance="well", service="db", arm="free"}', values: 0+0.48x400}
      - {series: 'plbd_control_seconds_total{instance="new", service="db", arm="held"}', values: 0+0.01x400}
      - {series: 'plbd_control_progress_total{instance="new", service="db", arm="held"}', values: 0+0.009x400}
      - {series: 'plbd_control_seconds_total{instance="new", service="db", arm="free"}', values: 0+0.01x400}
      - {series: 'plbd_control_progress_total{instance="new", service="db", arm="free"}', values: 0+0.01x400}
    alert_rule_test:
      - alertname: PlbdCostsThroughput
        eval_time: 390m
        exp_alerts:
          - exp_labels: {instance: sick, service: db}
            exp_annotations:
              summary: db gets over 5% less done while plbd holds it. See plbctl gains.
  - interval: 1m
    input_series:
      - {series: 'plbd_control_seconds_total{instance="sick", service="db", arm="free"}', values: 0+0.48x400}
      - {series: 'plbd_service_cpu_seconds_total{instance="sick", service="db"}', values: 0+35x400}
      - {series: 'plbd_service_stock_cpu_seconds_total{instance="sick", service="db"}', values: 0+30x400}
      - {series: 'plbd_control_seconds_total{instance="well", service="db", arm="free"}', values: 0+0.48x400}
      - {series: 'plbd_service_cpu_seconds_total{instance="well", service="db"}', values: 0+25x400}
      - {series: 'plbd_service_stock_cpu_seconds_total{instance="well", service="db"}', values: 0+30x400}
      - {series: 'plbd_control_seconds_total{instance="new", service="db", arm="free"}', values: 0+0.01x400}
      - {series: 'plbd_service_cpu_seconds_total{instance="new", service="db"}', values: 0+35x400}
      - {series: 'plbd_service_stock_cpu_seconds_total{instance="new", service="db"}', values: 0+30x400}
    alert_rule_test:
      - alertname: PlbdCostsCpuTime
        eval_time: 390m
        exp_alerts:
          - exp_labels: {instance: sick, service: db}
            exp_annotations:
              summary: db needs over 5% more CPU time while plbd holds it. See plbctl gains.
  - interval: 1m
    input_series:
      - {series: 'plbd_control_request_seconds_count{instance="sick", service="db", arm="free"}', values: 0+1000x400}
      - {series: 'plbd_control_request_seconds_bucket{instance="sick", service="db", arm="held", le="0.001024"}', values: 0+900x400}
      - {series: 'plbd_control_request_seconds_bucket{instance="sick", service="db", arm="held", le="0.004096"}', values: 0+1000x400}
      - {series: 'plbd_control_request_seconds_bucket{instance="sick", service="db", arm="held", le="+Inf"}', values: 0+1000x400}
      - {series: 'plbd_control_request_seconds_bucket{instance="sick", service="db", arm="free", le="0.001024"}', values: 0+1000x400}
      - {series: 'plbd_control_request_seconds_bucket{instance="sick", service="db", arm="free", le="0.004096"}', values: 0+1000x400}
      - {series: 'plbd_control_request_seconds_bucket{instance="sick", service="db", arm="free", le="+Inf"}', values: 0+1000x400}
      - {series: 'plbd_control_request_seconds_count{instance="well", service="db", arm="free"}', values: 0+1000x400}
      - {series: 'plbd_control_request_seconds_bucket{instance="well", service="db", arm="held", le="0.001024"}', values: 0+1000x400}
      - {series: 'plbd_control_request_seconds_bucket{instance="well", service="db", arm="held", le="0.004096"}', values: 0+1000x400}
      - {series: 'plbd_control_request_seconds_bucket{instance="well", service="db", arm="held", le="+Inf"}', values: 0+1000x400}
      - {series: 'plbd_control_request_seconds_bucket{instance="well", service="db", arm="free", le="0.001024"}', values: 0+1000x400}
      - {series: 'plbd_control_request_seconds_bucket{instance="well", service="db", arm="free", le="0.004096"}', values: 0+1000x400}
      - {series: 'plbd_control_request_seconds_bucket{instance="well", service="db", arm="free", le="+Inf"}', values: 0+1000x400}
    alert_rule_test:
      - alertname: PlbdCostsLatency
        eval_time: 390m
        exp_alerts:
          - exp_labels: {instance: sick, service: db}
            exp_annotations:
              summary: The p99 of db is half as long again while plbd holds it. See plbctl gains.
  - interval: 1m
    input_series:
      - {series: 'plbd_service_trial_seconds_total{instance="sick", service="db"}', values: 0+2x400}
      - {series: 'plbd_service_trial_stock_seconds_total{instance="sick", service="db"}', values: 0+1x400}
      - {series: 'plbd_service_trial_seconds_total{instance="well", service="db"}', values: 0+2x400}
      - {series: 'plbd_service_trial_stock_seconds_total{instance="well", service="db"}', values: 0+1.95x400}
    alert_rule_test:
      - alertname: PlbdTrialsCostWork
        eval_time: 390m
        exp_alerts:
          - exp_labels: {instance: sick, service: db}
            exp_annotations:
              summary: Trials cost db over 1% of its work. See plbctl gains.
