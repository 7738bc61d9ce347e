# What several faults share. `$per_gpu`, `$per_node`, `$per_host`, `$failing` and `$seconds` are in compiler.py.
macros:
  # Old exporters print 2147483632 and above where a field is blank.
  blank: "2147483632"
  # One exporter's view of one GPU, before any relabelling. MIG instances and pods are left out.
  gpu_key: $host_labels, instance, UUID, uuid, gpu
  # A lost GPU keeps its Xid gauge, so that is no reading. A vGPU guest may have no temperature.
  readings: (DCGM_FI_DEV_GPU_TEMP < $blank or DCGM_FI_DEV_FB_USED < $blank $or_extra_readings)
  from(source, query): label_replace($query, "source", $source, "", "")
  # A counter's exact value while it is above its low in the window, also where a new pod has begun a new series.
  grown(counter, window): >-
    ($counter > 0 < 1e9 > on ($gpu_key) group_left () min by ($gpu_key) (min_over_time($counter[$window])))
  agent_xid: gpu_remediator_agent_xid_last_timestamp_seconds
  xid_codes(gauge): count_values without () ("xid", $gauge >= 1 <= 999)
  risen(counter, window): ($counter - last_over_time($counter[5m] offset $window) >= 0 or $counter)
  xid_count(code, window): |
    max by (node, uuid, xid) (
      $per_gpu(
        $from("agent", sum without (detail) ($risen(gpu_remediator_agent_xid_total{xid=$code}, $window)))
        or $from("total", DCGM_EXP_XID_ERRORS_TOTAL{xid=$code} - on ($gpu_key) group_left ()
          max by ($gpu_key) (last_over_time(DCGM_EXP_XID_ERRORS_TOTAL{xid=$code}[5m] offset $window)) >= 0
          or DCGM_EXP_XID_ERRORS_TOTAL{xid=$code} + 0),
        xid))

  # With honorLabels off the workload is in exported_pod, and `pod` is the exporter.
  with_pod(query): |
    label_replace(label_replace(label_join($query, "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"),
      "namespace", "$1", "any_pod", "/*([^/]+)/.*"), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*")
  last_seen(selector): |
    (timestamp($selector) or max_over_time(($selector * 0 + time())[10m:5s])
      or last_over_time($selector[10m]) * 0 + time() - 600)
  pods_seen: |
    $with_pod($last_seen(DCGM_FI_DEV_FB_USED{exported_pod!=""}) or $last_seen(DCGM_FI_DEV_GPU_TEMP{exported_pod!=""})
      or $last_seen(DCGM_FI_DEV_FB_USED{$own_pod}) or $last_seen(DCGM_FI_DEV_GPU_TEMP{$own_pod}))
  own_pod: exported_pod="", pod!="", pod!~".*dcgm-exporter.*"
  with_model(info): |
    ($info) * on (node) group_left (model) topk by (node) (1, group by (node, model) (
      label_replace($per_node(group by ($host_labels, modelName) (last_over_time(DCGM_FI_DEV_FB_USED[10m])
        or last_over_time(DCGM_FI_DEV_GPU_TEMP[10m])), modelName), "model", "$1", "modelName", "(.*)")
      or on (node) gpu_remediator:gpus_expected))

# Recorded as gpu_remediator:<name>. The first three are one series for each node; the others are empty while all is well.
recordings:
  gpus_reporting: |
    $per_node(count by ($host_labels) (group by ($host_labels, UUID, uuid, gpu_uuid, gpu) ($readings)))
    unless on (node) vector(1)
  # The most GPUs that a node has shown. It is forgotten an hour after the node and its readings have both gone.
  gpus_expected: |
    max by (node) (
      $from("now", gpu_remediator:gpus_reporting)
      or $from("before", last_over_time(gpu_remediator:gpus_expected[1h]))
      or (kube_node_status_capacity{resource=~"nvidia_com_(gpu|mig).*|amd_com_gpu"} > 0) * 0)
    and on (node) (last_over_time(gpu_remediator:gpus_reporting[1h]) or kube_node_status_capacity{resource=~"nvidia_com_(gpu|mig).*|amd_com_gpu"})
  node_info: |
    topk by (node) (1, group by (node, rack, domain) (
      label_join(label_join(kube_node_labels, "rack", "", $rack_label), "domain", "", $domain_label)
      and on (node) gpu_remediator:gpus_expected or on (node) gpu_remediator:gpus_expected))

supporting:
  temperature: {name: GPU temperature (C), query: DCGM_FI_DEV_GPU_TEMP > 0 < 150}
  overheating:
    name: GPUs at 85 C or more in the last 10 minutes
    query: max_over_time(DCGM_FI_DEV_GPU_TEMP[10m]) >= 85 < 150
    rulesOut: overheating
  last-xid: {name: The exporter's last Xid, query: DCGM_FI_DEV_XID_ERRORS > 0 < 1000}
  gpus-reporting: {name: GPUs with readings, scope: node, query: "gpu_remediator:gpus_reporting"}
  remap-failure:
    name: GPUs with a failed row remap
    query: last_over_time(DCGM_FI_DEV_ROW_REMAP_FAILURE[10m]) == 1
    rulesOut: a reported row remap failure
