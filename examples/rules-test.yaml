# A test of values.yaml's rules, for your CI:
#   remediator rules --config values.yaml > rules.yaml && promtool test rules rules-test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    # A series counts only with its exporter's `job`, and a host's fault only on a node that has GPU readings.
    input_series:
      - series: kube_node_labels{job="kube-state-metrics", node="gpu-1", label_pool="liquid"}
        values: 1x20
      - series: kube_node_labels{job="kube-state-metrics", node="gpu-2", label_pool="air"}
        values: 1x20
      - series: DCGM_FI_DEV_GPU_TEMP{job="nvidia-dcgm-exporter", Hostname="gpu-1", gpu="0", UUID="GPU-1"}
        values: 75x20
      - series: DCGM_FI_DEV_GPU_TEMP{job="nvidia-dcgm-exporter", Hostname="gpu-2", gpu="0", UUID="GPU-2"}
        values: 88x20
      - series: ipmi_fan_speed_rpm{job="ipmi", instance="gpu-2-bmc", name="FAN1"}
        values: 0x12 9000x7
    # Unlike an alert_rule_test, this needs no annotations.
    promql_expr_test:
      - expr: &firing count by (node, fault) (ALERTS{alertstate="firing", node=~"gpu-.*"})
        eval_time: 12m
        exp_samples:
          - {labels: '{node="gpu-1", fault="gpu-hot"}', value: 1}
          - {labels: '{node="gpu-2", fault="fan-stopped"}', value: 1}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{node="gpu-1", fault="gpu-hot"}', value: 1}
