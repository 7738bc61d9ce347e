# Rendered by `make generate`. The chart's templates fill in the parts between at signs.
telemetry:
  rackLabel: topology.kubernetes.io/rack
  nvlinkDomainLabel: nvidia.com/gpu.clique
  stepTimeMetric: training_step_duration_seconds
  ncclTimeoutMetric: nccl_watchdog_timeouts_total
jobs:
  dcgm:
    - nvidia-dcgm-exporter
  agent:
    - gpu-remediator-agent
  nodeExporter:
    - node-exporter
  kubeStateMetrics:
    - kube-state-metrics
  bmc:
    - ipmi-exporter
    - prometheus-ipmi-exporter
  controller:
    - gpu-remediator
namespaces:
  dcgm:
    - gpu-operator
    - nvidia-gpu-operator
  agent:
    - gpu-remediator-jobs
  nodeExporter:
    - monitoring
    - kube-system
  kubeStateMetrics:
    - monitoring
    - kube-system
  bmc:
    - monitoring
    - kube-system
  controller:
    - gpu-remediator
targetLabels:
  - container
  - endpoint
  - instance
  - job
  - namespace
  - pod
  - service
alerts:
  runbookUrl: docs/faults.md
  eventHold: 5m
  labels: {}
faults:
  xid:
    parameters:
      window: 2m
      maxAge: 1h
    ladder:
      - notify
    labels:
      - xid
  driver-asks-reset:
    parameters: {}
    ladder:
      - reset-gpu
      - reboot
      - reprovision
      - replace
    labels: []
  driver-asks-reboot:
    parameters: {}
    ladder:
      - reboot
      - reprovision
      - replace
    labels: []
  driver-asks-drain:
    parameters: {}
    ladder:
      - notify
    labels: []
  log-asks-reset:
    parameters:
      maxAge: 1h
    ladder:
      - reset-gpu
      - reboot
      - reprovision
      - replace
    labels:
      - xid
  log-asks-reboot:
    parameters:
      maxAge: 1h
    ladder:
      - reboot
      - reprovision
      - replace
    labels:
      - xid
  job-xids:
    parameters:
      nodes: 2
      window: 30m
    ladder:
      - notify
    labels:
      - namespace
      - workload
  gpu-suspect:
    parameters:
      times: 3
      window: 1d
    ladder:
      - notify
    labels: []
  ecc-double-bit:
    parameters:
      window: 5m
    ladder:
      - reset-gpu
      - reboot
      - reprovision
      - replace
    labels: []
  ecc-spike:
    parameters:
      errors: 1000
      window: 10m
    ladder:
      - notify
    labels: []
  rows-remapped:
    parameters:
      window: 5m
    ladder:
      - notify
    labels: []
  remap-pending:
    parameters: {}
    ladder:
      - reset-gpu
      - reboot
      - reprovision
      - replace
    labels: []
  remap-failed:
    parameters: {}
    ladder:
      - replace
      - quarantine
    labels: []
  memory-exhausted:
    parameters:
      rows: 512
      pages: 60
    ladder:
      - replace
      - quarantine
    labels: []
  gpu-missing:
    parameters:
      expected: 0
      grace: 15m
    ladder:
      - notify
    labels: []
  gpu-lost:
    parameters: {}
    ladder:
      - reboot
      - reprovision
      - replace
    labels: []
  gpu-withdrawn:
    parameters:
      grace: 15m
    ladder:
      - restart-plugin
      - reset-gpu
      - reboot
      - reprovision
      - replace
    labels: []
  telemetry-frozen:
    parameters:
      window: 5m
    ladder:
      - notify
    labels: []
  driver-hung:
    parameters: {}
    ladder:
      - reboot
      - reprovision
      - replace
    labels: []
  telemetry-missing:
    parameters:
      grace: 15m
    ladder:
      - notify
    labels: []
  exporter-down:
    parameters: {}
    ladder:
      - notify
    labels:
      - job
      - instance
  telemetry-unattributed:
    parameters: {}
    ladder:
      - notify
    labels:
      - job
  rack-hot:
    parameters:
      limit: 85
      nodes: 3
      share: 0.5
      manyNodes: 8
    ladder:
      - notify
    labels:
      - rack
  gpu-hot:
    parameters:
      limit: 85
      memoryLimit: 95
    ladder:
      - notify
    labels: []
  gpu-thermal-slowdown:
    parameters: {}
    ladder:
      - quarantine
    labels: []
  gpu-power-brake:
    parameters: {}
    ladder:
      - quarantine
    labels: []
  gpu-hw-slowdown:
    parameters: {}
    ladder:
      - reboot
      - quarantine
    labels: []
  gpu-thermal-trip:
    parameters:
      limit: 96
    ladder:
      - quarantine
    labels: []
  gpu-power-abnormal:
    parameters:
      ceiling: 1600
      overLimit: 1.15
      underLimit: 0.2
    ladder:
      - notify
    labels: []
  nvlink-down:
    parameters:
      settle: 30s
      window: 10m
    ladder:
      - reset-gpu
      - reboot
      - quarantine
    labels: []
  nvlink-degraded:
    parameters:
      crcErrors: 100
      window: 5m
    ladder:
      - notify
    labels: []
  nvswitch-fatal:
    parameters:
      settle: 30s
      maxAge: 30m
    ladder:
      - reboot
      - quarantine
    labels: []
  nvswitch-errors:
    parameters:
      window: 10m
    ladder:
      - notify
    labels: []
  fabric-domain-down:
    parameters:
      nodes: 2
      share: 0.5
    ladder:
      - notify
    labels:
      - domain
  fabric-down:
    parameters: {}
    ladder:
      - reboot
      - quarantine
    labels: []
  fabric-degraded:
    parameters: {}
    ladder:
      - notify
    labels: []
  pcie-replays:
    parameters:
      perMinute: 31
      window: 5m
    ladder:
      - notify
    labels: []
  pcie-degraded:
    parameters:
      baseline: 1h
    ladder:
      - notify
    labels: []
  ib-flapping:
    parameters:
      times: 3
      window: 10m
    ladder:
      - quarantine
    labels:
      - device
      - port
  ib-downtime:
    parameters:
      ncclIbTimeout: 20
      ncclIbRetries: 7
      window: 10m
    ladder:
      - quarantine
    labels:
      - device
      - port
  ib-port-down:
    parameters:
      grace: 10m
    ladder:
      - quarantine
    labels:
      - device
      - port
  ib-degraded:
    parameters:
      errors: 100
      window: 10m
      baseline: 1d
    ladder:
      - notify
    labels:
      - device
      - port
  host-memory-failed:
    parameters:
      window: 5m
    ladder:
      - replace
      - quarantine
    labels: []
  host-memory-errors:
    parameters:
      errors: 100
      window: 10m
    ladder:
      - notify
    labels: []
  disk-failed:
    parameters: {}
    ladder:
      - replace
      - quarantine
    labels:
      - device
  disk-read-only:
    parameters:
      mountpoints: /|/var|/var/lib/(kubelet|containerd|docker)
      window: 5m
    ladder:
      - reboot
      - reprovision
      - replace
      - quarantine
    labels: []
  nic-faulty:
    parameters:
      devices: (en|bond|eth).*
      errors: 100
      times: 3
      window: 10m
    ladder:
      - notify
    labels:
      - device
  psu-failed:
    parameters: {}
    ladder:
      - notify
    labels: []
  gpu-slow:
    parameters:
      ofPeers: 0.8
      ofBaseline: 0.6
      baseline: 1d
    ladder:
      - notify
    labels: []
  straggler:
    parameters:
      factor: 1.2
    ladder:
      - notify
    labels:
      - namespace
      - workload
  job-stalled:
    parameters:
      window: 10m
    ladder:
      - notify
    labels:
      - namespace
      - workload
  straggler-hot:
    parameters: {}
    ladder:
      - notify
    labels:
      - namespace
      - workload
  straggler-link:
    parameters: {}
    ladder:
      - notify
    labels:
      - namespace
      - workload
  job-underuses-gpus:
    parameters:
      util: 90
      smActivity: 0.2
      tensorActivity: 0.05
    ladder:
      - none
    labels:
      - namespace
      - workload
  job-starved:
    parameters:
      dramActivity: 0.3
    ladder:
      - notify
    labels:
      - namespace
      - workload
  job-memory-bound:
    parameters:
      dramActivity: 0.6
    ladder:
      - notify
    labels:
      - namespace
      - workload
  node-not-ready:
    parameters:
      window: 30m
    ladder:
      - reboot
      - reprovision
      - replace
    labels: []
  node-gone:
    parameters:
      othersDown: 0.1
    ladder:
      - reboot
      - reprovision
      - replace
    labels: []
takesNodeOut:
  - restart-plugin
  - reset-gpu
  - reboot
  - reprovision
  - replace
  - quarantine
mayBeCritical:
  - driver-asks-reset
  - driver-asks-reboot
  - driver-asks-drain
  - log-asks-reset
  - log-asks-reboot
  - gpu-suspect
  - ecc-double-bit
  - ecc-spike
  - rows-remapped
  - remap-pending
  - remap-failed
  - memory-exhausted
  - gpu-missing
  - gpu-lost
  - telemetry-frozen
  - driver-hung
  - telemetry-missing
  - gpu-hot
  - gpu-thermal-slowdown
  - gpu-power-brake
  - gpu-hw-slowdown
  - gpu-thermal-trip
  - gpu-power-abnormal
  - nvlink-down
  - nvlink-degraded
  - nvswitch-fatal
  - nvswitch-errors
  - fabric-down
  - fabric-degraded
  - pcie-replays
  - pcie-degraded
  - ib-flapping
  - ib-downtime
  - ib-port-down
  - ib-degraded
  - host-memory-failed
  - host-memory-errors
  - disk-failed
  - disk-read-only
  - nic-faulty
  - psu-failed
  - gpu-slow
  - straggler
  - straggler-hot
  - straggler-link
  - xid-46
  - xid-48
  - xid-62
  - xid-64
  - xid-79
  - xid-95
  - xid-109
  - xid-110
  - xid-119
  - xid-120
  - xid-136
  - xid-140
  - xid-143
  - xid-151
  - xid-155
  - xid-156
  - xid-158
groups:
  - name: gpu-remediator
    rules:
      - record: gpu_remediator:gpus_reporting
        expr: |-
          max by (node) (
          label_replace(
          label_join(
          count by (node, Hostname, hostname) (
          group by (node, Hostname, hostname, UUID, uuid, gpu_uuid, gpu) (
          (
          (
          (
          DCGM_FI_DEV_GPU_TEMP{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} < 2147483632
          or DCGM_FI_DEV_GPU_TEMP_CELSIUS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} < 2147483632
          )
          or on (namespace) (
          DCGM_FI_DEV_GPU_TEMP{namespace!~"@@dcgm namespaces@@|"@@and raw@@} < 2147483632
          or DCGM_FI_DEV_GPU_TEMP_CELSIUS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} < 2147483632
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or (
          (
          DCGM_FI_DEV_FB_USED{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} < 2147483632
          or DCGM_FI_DEV_FB_USED_BYTES{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} / 1048576 < 2147483632
          )
          or on (namespace) (
          DCGM_FI_DEV_FB_USED{namespace!~"@@dcgm namespaces@@|"@@and raw@@} < 2147483632
          or DCGM_FI_DEV_FB_USED_BYTES{namespace!~"@@dcgm namespaces@@|"@@and raw@@} / 1048576 < 2147483632
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          )
          )
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          unless on (node) vector(1)
        labels: {}
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid, xid, source) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          label_replace(
          count_values without () (
          "xid", (
          (
          DCGM_FI_DEV_XID_ERRORS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 1 <= 999
          or DCGM_FI_DEV_XID_ERROR{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 1 <= 999
          )
          or on (namespace) (
          DCGM_FI_DEV_XID_ERRORS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 1 <= 999
          or DCGM_FI_DEV_XID_ERROR{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 1 <= 999
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          ) ^ 0, "source", "gauge", "", ""
          )
          or label_replace(
          0 * (
          count_values without () (
          "xid", (
          (
          max_over_time(
          DCGM_FI_DEV_XID_ERRORS{err_code!="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@xid.window@@]
          ) >= 1 <= 999
          or max_over_time(
          DCGM_FI_DEV_XID_ERROR{err_code!="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@xid.window@@]
          ) >= 1 <= 999
          )
          or on (namespace) (
          max_over_time(
          DCGM_FI_DEV_XID_ERRORS{err_code!="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@xid.window@@]
          ) >= 1 <= 999
          or max_over_time(
          DCGM_FI_DEV_XID_ERROR{err_code!="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@xid.window@@]
          ) >= 1 <= 999
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@xid.window@@]
          )
          )
          )
          or last_over_time(
          count_values without () (
          "xid", (
          (
          DCGM_FI_DEV_XID_ERRORS{err_code="", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 1 <= 999
          or DCGM_FI_DEV_XID_ERROR{err_code="", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 1 <= 999
          )
          or on (namespace) (
          DCGM_FI_DEV_XID_ERRORS{err_code="", namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 1 <= 999
          or DCGM_FI_DEV_XID_ERROR{err_code="", namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 1 <= 999
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          )[@@xid.window@@:10s]
          )
          or count_values without () (
          "xid", (
          (
          DCGM_FI_DEV_XID_ERRORS{err_code="", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 1 <= 999
          or DCGM_FI_DEV_XID_ERROR{err_code="", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 1 <= 999
          )
          or on (namespace) (
          DCGM_FI_DEV_XID_ERRORS{err_code="", namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 1 <= 999
          or DCGM_FI_DEV_XID_ERROR{err_code="", namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 1 <= 999
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          )
          ), "source", "recent", "", ""
          )
          or label_replace(
          (
          DCGM_EXP_XID_ERRORS_COUNT{xid=~"[1-9][0-9]{0,2}", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 1 < 1e9
          or on (namespace) DCGM_EXP_XID_ERRORS_COUNT{xid=~"[1-9][0-9]{0,2}", namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 1 < 1e9
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "source", "window", "", ""
          )
          or label_replace(
          (
          DCGM_EXP_XID_ERRORS_TOTAL{xid=~"[1-9][0-9]{0,2}", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 1 < 1e9
          or on (namespace) DCGM_EXP_XID_ERRORS_TOTAL{xid=~"[1-9][0-9]{0,2}", namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 1 < 1e9
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "source", "total", "", ""
          )
          or label_replace(
          gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"[1-9][0-9]{0,2}", detail!="injected", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@} > time() - @@xid.maxAge in seconds@@, "source", "agent", "", ""
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          unless on (node) vector(1), "fault", "xid-$1", "xid", "(.+)"
          )
          or vector(time())
        labels:
          check: xid
      - alert: GpuXid
        expr: |-
          (
          max by (fault, node, gpu, uuid, xid) (
          last_over_time(
          gpu_remediator:check{check="xid", xid=~"46|48|62|64|79|95|109|110|119|120|136|140|143|151|155|156|158", gpu!="", job=""@@and recorded@@}[@@eventHold@@]
          )
          )
          or ignoring (gpu) (
          max by (fault, node, gpu, uuid, xid) (
          last_over_time(
          gpu_remediator:check{check="xid", xid=~"46|48|62|64|79|95|109|110|119|120|136|140|143|151|155|156|158", job=""@@and recorded@@}[@@eventHold@@]
          )
          ) > time() - 300
          or max by (fault, node, gpu, uuid, xid) (
          last_over_time(
          gpu_remediator:check{check="xid", xid=~"46|48|62|64|79|95|109|110|119|120|136|140|143|151|155|156|158", job=""@@and recorded@@}[@@eventHold@@]
          )
          )
          unless ignoring (gpu) max by (fault, node, gpu, uuid, xid) (
          last_over_time(
          gpu_remediator:check{check="xid", xid=~"46|48|62|64|79|95|109|110|119|120|136|140|143|151|155|156|158", gpu!="", job=""@@and recorded@@}[2h]
          )
          )
          )
          )
        labels:
          severity: critical
        annotations:
          summary: Xid {{ $labels.xid }}{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#{{ $labels.fault }}'
        tunedBy: xid
      - alert: GpuXid
        expr: |-
          (
          max by (fault, node, gpu, uuid, xid) (
          last_over_time(
          gpu_remediator:check{check="xid", xid=~"1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|38|39|40|41|42|43|44|45|47|49|50|51|52|53|54|55|56|57|58|59|60|61|63|65|67|68|69|70|71|72|73|74|75|76|77|78|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|96|97|98|99|100|101|102|103|104|105|108|111|112|113|114|115|116|117|118|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|138|139|141|142|144|145|146|147|148|149|150|152|153|154|157|159|160|161|163|164|165|166|167|168|169|170|171|172", gpu!="", job=""@@and recorded@@}[@@eventHold@@]
          )
          )
          or ignoring (gpu) (
          max by (fault, node, gpu, uuid, xid) (
          last_over_time(
          gpu_remediator:check{check="xid", xid=~"1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|38|39|40|41|42|43|44|45|47|49|50|51|52|53|54|55|56|57|58|59|60|61|63|65|67|68|69|70|71|72|73|74|75|76|77|78|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|96|97|98|99|100|101|102|103|104|105|108|111|112|113|114|115|116|117|118|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|138|139|141|142|144|145|146|147|148|149|150|152|153|154|157|159|160|161|163|164|165|166|167|168|169|170|171|172", job=""@@and recorded@@}[@@eventHold@@]
          )
          ) > time() - 300
          or max by (fault, node, gpu, uuid, xid) (
          last_over_time(
          gpu_remediator:check{check="xid", xid=~"1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|38|39|40|41|42|43|44|45|47|49|50|51|52|53|54|55|56|57|58|59|60|61|63|65|67|68|69|70|71|72|73|74|75|76|77|78|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|96|97|98|99|100|101|102|103|104|105|108|111|112|113|114|115|116|117|118|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|138|139|141|142|144|145|146|147|148|149|150|152|153|154|157|159|160|161|163|164|165|166|167|168|169|170|171|172", job=""@@and recorded@@}[@@eventHold@@]
          )
          )
          unless ignoring (gpu) max by (fault, node, gpu, uuid, xid) (
          last_over_time(
          gpu_remediator:check{check="xid", xid=~"1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|38|39|40|41|42|43|44|45|47|49|50|51|52|53|54|55|56|57|58|59|60|61|63|65|67|68|69|70|71|72|73|74|75|76|77|78|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|96|97|98|99|100|101|102|103|104|105|108|111|112|113|114|115|116|117|118|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|138|139|141|142|144|145|146|147|148|149|150|152|153|154|157|159|160|161|163|164|165|166|167|168|169|170|171|172", gpu!="", job=""@@and recorded@@}[2h]
          )
          )
          )
          )
        labels:
          severity: warning
        annotations:
          summary: Xid {{ $labels.xid }}{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#{{ $labels.fault }}'
        tunedBy: xid
      - alert: GpuXidUnknown
        expr: |-
          (
          max by (fault, node, gpu, uuid, xid) (
          last_over_time(
          gpu_remediator:check{check="xid", xid!~"|1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|37|38|39|40|41|42|43|44|45|46|47|48|49|50|51|52|53|54|55|56|57|58|59|60|61|62|63|64|65|66|67|68|69|70|71|72|73|74|75|76|77|78|79|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|95|96|97|98|99|100|101|102|103|104|105|106|107|108|109|110|111|112|113|114|115|116|117|118|119|120|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|136|137|138|139|140|141|142|143|144|145|146|147|148|149|150|151|152|153|154|155|156|157|158|159|160|161|162|163|164|165|166|167|168|169|170|171|172", gpu!="", job=""@@and recorded@@}[@@eventHold@@]
          )
          )
          or ignoring (gpu) (
          max by (fault, node, gpu, uuid, xid) (
          last_over_time(
          gpu_remediator:check{check="xid", xid!~"|1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|37|38|39|40|41|42|43|44|45|46|47|48|49|50|51|52|53|54|55|56|57|58|59|60|61|62|63|64|65|66|67|68|69|70|71|72|73|74|75|76|77|78|79|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|95|96|97|98|99|100|101|102|103|104|105|106|107|108|109|110|111|112|113|114|115|116|117|118|119|120|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|136|137|138|139|140|141|142|143|144|145|146|147|148|149|150|151|152|153|154|155|156|157|158|159|160|161|162|163|164|165|166|167|168|169|170|171|172", job=""@@and recorded@@}[@@eventHold@@]
          )
          ) > time() - 300
          or max by (fault, node, gpu, uuid, xid) (
          last_over_time(
          gpu_remediator:check{check="xid", xid!~"|1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|37|38|39|40|41|42|43|44|45|46|47|48|49|50|51|52|53|54|55|56|57|58|59|60|61|62|63|64|65|66|67|68|69|70|71|72|73|74|75|76|77|78|79|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|95|96|97|98|99|100|101|102|103|104|105|106|107|108|109|110|111|112|113|114|115|116|117|118|119|120|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|136|137|138|139|140|141|142|143|144|145|146|147|148|149|150|151|152|153|154|155|156|157|158|159|160|161|162|163|164|165|166|167|168|169|170|171|172", job=""@@and recorded@@}[@@eventHold@@]
          )
          )
          unless ignoring (gpu) max by (fault, node, gpu, uuid, xid) (
          last_over_time(
          gpu_remediator:check{check="xid", xid!~"|1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|37|38|39|40|41|42|43|44|45|46|47|48|49|50|51|52|53|54|55|56|57|58|59|60|61|62|63|64|65|66|67|68|69|70|71|72|73|74|75|76|77|78|79|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|95|96|97|98|99|100|101|102|103|104|105|106|107|108|109|110|111|112|113|114|115|116|117|118|119|120|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|136|137|138|139|140|141|142|143|144|145|146|147|148|149|150|151|152|153|154|155|156|157|158|159|160|161|162|163|164|165|166|167|168|169|170|171|172", gpu!="", job=""@@and recorded@@}[2h]
          )
          )
          )
          )
        labels:
          severity: warning
        annotations:
          summary: Unknown Xid {{ $labels.xid }}{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#xid'
        tunedBy: xid
      - record: gpu_remediator:recovery_action
        expr: |-
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          (
          DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 100
          or DCGM_FI_DEV_GPU_RECOVERY_ACTION{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 100
          )
          or on (namespace) (
          DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 100
          or DCGM_FI_DEV_GPU_RECOVERY_ACTION{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 100
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          or label_replace(vector(0), "proof", "ran", "", "")
        labels: {}
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          (
          gpu_remediator:recovery_action{proof="", job=""@@and recorded@@} == 1
          unless timestamp(gpu_remediator:recovery_action{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:recovery_action{proof!="", job=""@@and recorded@@}))
          )
          )
          or (
          gpu_remediator:recovery_action{proof="", job=""@@and recorded@@} == 4
          unless timestamp(gpu_remediator:recovery_action{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:recovery_action{proof!="", job=""@@and recorded@@}))
          )
          )
          or (
          gpu_remediator:recovery_action{proof="", job=""@@and recorded@@} == 6
          unless timestamp(gpu_remediator:recovery_action{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:recovery_action{proof!="", job=""@@and recorded@@}))
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "driver-asks-reset", "", ""
          )
          or vector(time())
          and on () gpu_remediator:recovery_action{proof!="", job=""@@and recorded@@}
        labels:
          check: driver-asks-reset
      - alert: DriverAsksReset
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="driver-asks-reset", job=""@@and recorded@@})
        labels:
          fault: driver-asks-reset
          severity: critical
        annotations:
          summary: The driver asks for a GPU reset{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#driver-asks-reset'
        tunedBy: driver-asks-reset
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          (
          gpu_remediator:recovery_action{proof="", job=""@@and recorded@@} == 2
          unless timestamp(gpu_remediator:recovery_action{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:recovery_action{proof!="", job=""@@and recorded@@}))
          )
          )
          or (
          gpu_remediator:recovery_action{proof="", job=""@@and recorded@@} == 7
          unless timestamp(gpu_remediator:recovery_action{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:recovery_action{proof!="", job=""@@and recorded@@}))
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "driver-asks-reboot", "", ""
          )
          or vector(time())
          and on () gpu_remediator:recovery_action{proof!="", job=""@@and recorded@@}
        labels:
          check: driver-asks-reboot
      - alert: DriverAsksReboot
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="driver-asks-reboot", job=""@@and recorded@@})
        labels:
          fault: driver-asks-reboot
          severity: critical
        annotations:
          summary: The driver asks for a reboot{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#driver-asks-reboot'
        tunedBy: driver-asks-reboot
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          (
          gpu_remediator:recovery_action{proof="", job=""@@and recorded@@} == 3
          unless timestamp(gpu_remediator:recovery_action{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:recovery_action{proof!="", job=""@@and recorded@@}))
          )
          )
          or (
          gpu_remediator:recovery_action{proof="", job=""@@and recorded@@} == 5
          unless timestamp(gpu_remediator:recovery_action{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:recovery_action{proof!="", job=""@@and recorded@@}))
          )
          )
          or (
          gpu_remediator:recovery_action{proof="", job=""@@and recorded@@} > 7
          unless timestamp(gpu_remediator:recovery_action{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:recovery_action{proof!="", job=""@@and recorded@@}))
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "driver-asks-drain", "", ""
          )
          or vector(time())
          and on () gpu_remediator:recovery_action{proof!="", job=""@@and recorded@@}
        labels:
          check: driver-asks-drain
      - alert: DriverAsksDrain
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="driver-asks-drain", job=""@@and recorded@@})
        labels:
          fault: driver-asks-drain
          severity: critical
        annotations:
          summary: The driver asks for peer traffic to be drained{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#driver-asks-drain'
        tunedBy: driver-asks-drain
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid, xid, source) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          label_replace(
          gpu_remediator_agent_xid_last_timestamp_seconds{xid="154", detail=~"reset|drain-and-reset", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@} > time() - @@log-asks-reset.maxAge in seconds@@, "source", "agent", "", ""
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          unless on (node) vector(1), "fault", "log-asks-reset", "", ""
          )
          or vector(time())
        labels:
          check: log-asks-reset
      - alert: LogAsksReset
        expr: |-
          (
          max by (fault, node, gpu, uuid, xid) (
          last_over_time(
          gpu_remediator:check{fault="log-asks-reset", gpu!="", job=""@@and recorded@@}[@@eventHold@@]
          )
          )
          or ignoring (gpu) (
          max by (fault, node, gpu, uuid, xid) (
          last_over_time(gpu_remediator:check{fault="log-asks-reset", job=""@@and recorded@@}[@@eventHold@@])
          ) > time() - 300
          or max by (fault, node, gpu, uuid, xid) (
          last_over_time(gpu_remediator:check{fault="log-asks-reset", job=""@@and recorded@@}[@@eventHold@@])
          )
          unless ignoring (gpu) max by (fault, node, gpu, uuid, xid) (
          last_over_time(gpu_remediator:check{fault="log-asks-reset", gpu!="", job=""@@and recorded@@}[2h])
          )
          )
          )
        labels:
          fault: log-asks-reset
          severity: critical
        annotations:
          summary: Xid 154 asked for a GPU reset{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#log-asks-reset'
        tunedBy: log-asks-reset
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid, xid, source) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          label_replace(
          gpu_remediator_agent_xid_last_timestamp_seconds{xid="154", detail="reboot", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@} > time() - @@log-asks-reboot.maxAge in seconds@@, "source", "agent", "", ""
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          unless on (node) vector(1), "fault", "log-asks-reboot", "", ""
          )
          or vector(time())
        labels:
          check: log-asks-reboot
      - alert: LogAsksReboot
        expr: |-
          (
          max by (fault, node, gpu, uuid, xid) (
          last_over_time(
          gpu_remediator:check{fault="log-asks-reboot", gpu!="", job=""@@and recorded@@}[@@eventHold@@]
          )
          )
          or ignoring (gpu) (
          max by (fault, node, gpu, uuid, xid) (
          last_over_time(gpu_remediator:check{fault="log-asks-reboot", job=""@@and recorded@@}[@@eventHold@@])
          ) > time() - 300
          or max by (fault, node, gpu, uuid, xid) (
          last_over_time(gpu_remediator:check{fault="log-asks-reboot", job=""@@and recorded@@}[@@eventHold@@])
          )
          unless ignoring (gpu) max by (fault, node, gpu, uuid, xid) (
          last_over_time(gpu_remediator:check{fault="log-asks-reboot", gpu!="", job=""@@and recorded@@}[2h])
          )
          )
          )
        labels:
          fault: log-asks-reboot
          severity: critical
        annotations:
          summary: Xid 154 asked for a reboot{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#log-asks-reboot'
        tunedBy: log-asks-reboot
      - record: gpu_remediator:application_xids
        expr: |-
          max by (node, gpu, uuid, namespace, workload) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          label_replace(
          label_replace(
          label_replace(
          label_replace(
          label_join(
          (
          (
          DCGM_FI_DEV_FB_USED{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} offset 1m
          or DCGM_FI_DEV_FB_USED_BYTES{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} offset 1m / 1048576
          )
          or on (namespace) (
          DCGM_FI_DEV_FB_USED{namespace!~"@@dcgm namespaces@@|"@@and raw@@} offset 1m
          or DCGM_FI_DEV_FB_USED_BYTES{namespace!~"@@dcgm namespaces@@|"@@and raw@@} offset 1m / 1048576
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} offset 1m
          )
          and on (UUID) label_join(
          (
          gpu_remediator:check{check="xid", xid=~"13|31|43", source!="recent", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{check="xid", xid=~"13|31|43", source!="recent", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          ) > gpu_remediator:check{check="xid", xid=~"13|31|43", source!="recent", job=""@@and recorded@@} offset 1m
          or (
          (
          gpu_remediator:check{check="xid", xid=~"13|31|43", source!="recent", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{check="xid", xid=~"13|31|43", source!="recent", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          unless gpu_remediator:check{check="xid", xid=~"13|31|43", source!="recent", job=""@@and recorded@@} offset 1m
          )
          and on (node) gpu_remediator:gpus_reporting{job=""@@and recorded@@} offset 1m, "UUID", "", "uuid"
          ), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
          ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
          ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
          ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"
          ), "workload", "", "workload", ".*dcgm-exporter.*"
          )
          unless on (workload) vector(1)
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          ) ^ 0
          or label_replace(vector(0), "proof", "ran", "", "")
          and on () count(
          group by (check) (gpu_remediator:check{check="xid", fault="", job=""@@and recorded@@})
          ) == 1
        labels: {}
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          max by (namespace, workload) (
          count by (namespace, workload) (
          group by (namespace, workload, node) (
          last_over_time(gpu_remediator:application_xids{proof="", job=""@@and recorded@@}[@@job-xids.window@@])
          )
          ) >= @@job-xids.nodes@@
          ), "fault", "job-xids", "", ""
          )
          or vector(time())
        labels:
          check: job-xids
      - alert: JobXids
        expr: |-
          max by (fault, namespace, workload) (gpu_remediator:check{fault="job-xids", job=""@@and recorded@@})
        labels:
          fault: job-xids
          severity: warning
        annotations:
          summary: One job causes application Xids on several nodes{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#job-xids'
        tunedBy: job-xids
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          count by (node, gpu, uuid) (
          last_over_time(gpu_remediator:application_xids{proof="", job=""@@and recorded@@}[@@gpu-suspect.window@@])
          unless on (namespace, workload) count by (namespace, workload) (
          group by (namespace, workload, node) (
          last_over_time(gpu_remediator:application_xids{proof="", job=""@@and recorded@@}[@@gpu-suspect.window@@])
          )
          ) > 1
          ) >= @@gpu-suspect.times@@
          )
          )
          unless on (node) vector(1), "fault", "gpu-suspect", "", ""
          )
          or vector(time())
        labels:
          check: gpu-suspect
      - alert: GpuSuspect
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-suspect", job=""@@and recorded@@})
        labels:
          fault: gpu-suspect
          severity: critical
        annotations:
          summary: Different workloads keep failing on one GPU{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#gpu-suspect'
        tunedBy: gpu-suspect
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid, source) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          label_replace(
          (
          (DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 1e9 or on (namespace) DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 1e9 and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}) > on (node, Hostname, hostname, instance, UUID, uuid, gpu) group_left () min by (node, Hostname, hostname, instance, UUID, uuid, gpu) (
          (
          min_over_time(
          DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@ecc-double-bit.window@@]
          )
          or on (namespace) min_over_time(
          DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@ecc-double-bit.window@@]
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@ecc-double-bit.window@@]
          )
          )
          or max by (node, Hostname, hostname, instance, UUID, uuid, gpu) (
          (
          last_over_time(
          DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[1h] offset @@ecc-double-bit.window@@
          )
          or on (namespace) last_over_time(
          DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[1h] offset @@ecc-double-bit.window@@
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[1h] offset @@ecc-double-bit.window@@
          )
          )
          )
          )
          ), "source", "counter", "", ""
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          unless on (node) vector(1), "fault", "ecc-double-bit", "", ""
          )
          or vector(time())
        labels:
          check: ecc-double-bit
      - alert: EccDoubleBit
        expr: |-
          (
          max by (fault, node, gpu, uuid) (
          last_over_time(
          gpu_remediator:check{fault="ecc-double-bit", gpu!="", job=""@@and recorded@@}[@@eventHold@@]
          )
          )
          or ignoring (gpu) (
          max by (fault, node, gpu, uuid) (
          last_over_time(gpu_remediator:check{fault="ecc-double-bit", job=""@@and recorded@@}[@@eventHold@@])
          ) > time() - 300
          or max by (fault, node, gpu, uuid) (
          last_over_time(gpu_remediator:check{fault="ecc-double-bit", job=""@@and recorded@@}[@@eventHold@@])
          )
          unless ignoring (gpu) max by (fault, node, gpu, uuid) (
          last_over_time(gpu_remediator:check{fault="ecc-double-bit", gpu!="", job=""@@and recorded@@}[2h])
          )
          )
          )
        labels:
          fault: ecc-double-bit
          severity: critical
        annotations:
          summary: New uncorrectable memory error{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#ecc-double-bit'
        tunedBy: ecc-double-bit
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          increase(
          DCGM_FI_DEV_ECC_SBE_VOL_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@ecc-spike.window@@]
          ) > @@ecc-spike.errors@@ < 1e9
          or on (namespace) increase(
          DCGM_FI_DEV_ECC_SBE_VOL_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@ecc-spike.window@@]
          ) > @@ecc-spike.errors@@ < 1e9
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@ecc-spike.window@@]
          )
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          unless on (node) vector(1), "fault", "ecc-spike", "", ""
          )
          or vector(time())
        labels:
          check: ecc-spike
      - alert: EccSpike
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="ecc-spike", job=""@@and recorded@@})
        labels:
          fault: ecc-spike
          severity: critical
        annotations:
          summary: Correctable memory errors are spiking{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#ecc-spike'
        tunedBy: ecc-spike
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          (
          delta(
          DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@rows-remapped.window@@]
          ) > 0 < 1e6
          or delta(
          DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@rows-remapped.window@@]
          ) > 0 < 1e6
          )
          or on (namespace) (
          delta(
          DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@rows-remapped.window@@]
          ) > 0 < 1e6
          or delta(
          DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@rows-remapped.window@@]
          ) > 0 < 1e6
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@rows-remapped.window@@]
          )
          )
          and (
          (
          stddev_over_time(
          DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@rows-remapped.window@@]
          ) > 0
          or stddev_over_time(
          DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@rows-remapped.window@@]
          ) > 0
          )
          or on (namespace) (
          stddev_over_time(
          DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@rows-remapped.window@@]
          ) > 0
          or stddev_over_time(
          DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@rows-remapped.window@@]
          ) > 0
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@rows-remapped.window@@]
          )
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          unless on (node) vector(1), "fault", "rows-remapped", "", ""
          )
          or vector(time())
        labels:
          check: rows-remapped
      - alert: RowsRemapped
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="rows-remapped", job=""@@and recorded@@})
        labels:
          fault: rows-remapped
          severity: critical
        annotations:
          summary: Memory rows were newly remapped after uncorrectable errors{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#rows-remapped'
        tunedBy: rows-remapped
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          DCGM_FI_DEV_ROW_REMAP_PENDING{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} == 1
          or on (namespace) DCGM_FI_DEV_ROW_REMAP_PENDING{namespace!~"@@dcgm namespaces@@|"@@and raw@@} == 1
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or (
          (
          DCGM_FI_DEV_RETIRED_PENDING{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} == 1
          or DCGM_FI_DEV_PAGE_RETIRED_PENDING{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} == 1
          )
          or on (namespace) (
          DCGM_FI_DEV_RETIRED_PENDING{namespace!~"@@dcgm namespaces@@|"@@and raw@@} == 1
          or DCGM_FI_DEV_PAGE_RETIRED_PENDING{namespace!~"@@dcgm namespaces@@|"@@and raw@@} == 1
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          unless on (node) vector(1), "fault", "remap-pending", "", ""
          )
          or vector(time())
        labels:
          check: remap-pending
      - alert: RemapPending
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="remap-pending", job=""@@and recorded@@})
        labels:
          fault: remap-pending
          severity: critical
        annotations:
          summary: A memory repair awaits a reset{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#remap-pending'
        tunedBy: remap-pending
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          (
          DCGM_FI_DEV_ROW_REMAP_FAILURE{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} == 1
          or DCGM_FI_DEV_ROW_REMAP_FAILED{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} == 1
          )
          or on (namespace) (
          DCGM_FI_DEV_ROW_REMAP_FAILURE{namespace!~"@@dcgm namespaces@@|"@@and raw@@} == 1
          or DCGM_FI_DEV_ROW_REMAP_FAILED{namespace!~"@@dcgm namespaces@@|"@@and raw@@} == 1
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          unless on (node) vector(1), "fault", "remap-failed", "", ""
          )
          or vector(time())
        labels:
          check: remap-failed
      - alert: RemapFailed
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="remap-failed", job=""@@and recorded@@})
        labels:
          fault: remap-failed
          severity: critical
        annotations:
          summary: A memory row could not be remapped{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#remap-failed'
        tunedBy: remap-failed
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          (
          DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= @@memory-exhausted.rows@@ < 1e6
          or DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= @@memory-exhausted.rows@@ < 1e6
          )
          or on (namespace) (
          DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= @@memory-exhausted.rows@@ < 1e6
          or DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= @@memory-exhausted.rows@@ < 1e6
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or (
          (
          (
          DCGM_FI_DEV_RETIRED_SBE{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_DEV_PAGE_RETIRED_SBE_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or on (namespace) (
          DCGM_FI_DEV_RETIRED_SBE{namespace!~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_DEV_PAGE_RETIRED_SBE_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ) + ((
          DCGM_FI_DEV_RETIRED_DBE{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_DEV_PAGE_RETIRED_DBE_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or on (namespace) (
          DCGM_FI_DEV_RETIRED_DBE{namespace!~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_DEV_PAGE_RETIRED_DBE_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@})
          ) >= @@memory-exhausted.pages@@ < 1e6
          or (
          (
          DCGM_FI_DEV_THRESHOLD_SRM{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} == 1
          or DCGM_FI_DEV_SRAM_EXCEEDED{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} == 1
          )
          or on (namespace) (
          DCGM_FI_DEV_THRESHOLD_SRM{namespace!~"@@dcgm namespaces@@|"@@and raw@@} == 1
          or DCGM_FI_DEV_SRAM_EXCEEDED{namespace!~"@@dcgm namespaces@@|"@@and raw@@} == 1
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or (
          (
          DCGM_FI_DEV_MEMORY_UNREPAIRABLE_FLAG{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} == 1
          or DCGM_FI_DEV_MEMORY_UNREPAIRABLE{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} == 1
          )
          or on (namespace) (
          DCGM_FI_DEV_MEMORY_UNREPAIRABLE_FLAG{namespace!~"@@dcgm namespaces@@|"@@and raw@@} == 1
          or DCGM_FI_DEV_MEMORY_UNREPAIRABLE{namespace!~"@@dcgm namespaces@@|"@@and raw@@} == 1
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          unless on (node) vector(1), "fault", "memory-exhausted", "", ""
          )
          or vector(time())
        labels:
          check: memory-exhausted
      - alert: MemoryExhausted
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="memory-exhausted", job=""@@and recorded@@})
        labels:
          fault: memory-exhausted
          severity: critical
        for: 1m
        annotations:
          summary: The GPU's spare memory is used up{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#memory-exhausted'
        tunedBy: memory-exhausted
      - record: gpu_remediator:gpus_expected
        expr: |-
          max by (node) (
          label_replace(gpu_remediator:gpus_reporting{job=""@@and recorded@@}, "source", "now", "", "")
          or label_replace(
          last_over_time(gpu_remediator:gpus_expected{job=""@@and recorded@@}[1h]), "source", "before", "", ""
          )
          or (
          kube_node_status_capacity{resource=~"nvidia_com_(gpu|mig).*|amd_com_gpu", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@} > 0
          ) * 0
          )
          and on (node) (
          last_over_time(gpu_remediator:gpus_reporting{job=""@@and recorded@@}[1h])
          or kube_node_status_capacity{resource=~"nvidia_com_(gpu|mig).*|amd_com_gpu", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@}
          )
        labels: {}
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node) (
          (
          (max by (node) (gpu_remediator:gpus_reporting{job=""@@and recorded@@}) * 0 + @@gpu-missing.expected@@) > 0
          or max by (node) (
          label_replace(gpu_remediator:gpus_expected{job=""@@and recorded@@}, "source", "seen", "", "")
          or max by (node) (
          kube_node_status_capacity{resource="nvidia_com_gpu", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@}
          ) < 2 * max by (node) (gpu_remediator:gpus_reporting{job=""@@and recorded@@})
          )
          ) - max by (node) (gpu_remediator:gpus_reporting{job=""@@and recorded@@}) > 0
          unless on (node) (
          kube_node_created{@@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@} > time() - @@gpu-missing.grace in seconds@@
          )
          )
          )
          unless on (node) vector(1), "fault", "gpu-missing", "", ""
          )
          or vector(time())
        labels:
          check: gpu-missing
      - alert: GpuMissing
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="gpu-missing", job=""@@and recorded@@})
        labels:
          fault: gpu-missing
          severity: critical
        for: 2m
        annotations:
          summary: Fewer GPUs report than the node should have{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#gpu-missing'
        tunedBy: gpu-missing
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node) (
          (
          gpu_remediator:check{fault="gpu-missing", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault="gpu-missing", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          and on (node) (
          max by (node) (
          kube_node_status_allocatable{resource="nvidia_com_gpu", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@}
          ) > 0 < max by (node) (kube_node_status_capacity{resource="nvidia_com_gpu", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@})
          or max by (node) (
          kube_node_status_allocatable{resource="nvidia_com_gpu", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@}
          ) < on (node) max by (node) (gpu_remediator:gpus_expected{job=""@@and recorded@@}) > on (node) max by (node) (gpu_remediator:gpus_expected{job=""@@and recorded@@}) / 2
          unless on (node) kube_node_status_capacity{resource=~"nvidia_com_mig.*", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@} > 0
          )
          )
          )
          unless on (node) vector(1), "fault", "gpu-lost", "", ""
          )
          or vector(time())
          and on () count(
          group by (check) (gpu_remediator:check{check="gpu-missing", fault="", job=""@@and recorded@@})
          ) == 1
        labels:
          check: gpu-lost
      - alert: GpuLost
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="gpu-lost", job=""@@and recorded@@})
        labels:
          fault: gpu-lost
          severity: critical
        for: 2m
        annotations:
          summary: A GPU is gone from both the exporter and the device plugin{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#gpu-lost'
        tunedBy: gpu-lost
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node) (
          max by (node) (
          kube_node_status_capacity{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@} - kube_node_status_allocatable{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@} > 0
          and (
          kube_node_status_allocatable{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@} > 0
          or max_over_time(
          kube_node_status_allocatable{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@}[5m]
          ) == 0
          and on (node) gpu_remediator:gpus_reporting{job=""@@and recorded@@} offset 5m
          )
          )
          and on (node) gpu_remediator:gpus_reporting{job=""@@and recorded@@}
          unless on (node) (
          max by (node) (
          kube_node_status_condition{condition="Ready", status="true", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@} == 0
          )
          or (
          kube_node_created{@@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@} > time() - @@gpu-withdrawn.grace in seconds@@
          )
          or (
          gpu_remediator:check{fault=~"gpu-missing|telemetry-frozen", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault=~"gpu-missing|telemetry-frozen", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "gpu-withdrawn", "", ""
          )
          or vector(time())
          and on () count(
          group by (check) (gpu_remediator:check{check="gpu-missing", fault="", job=""@@and recorded@@})
          ) == 1
        labels:
          check: gpu-withdrawn
      - alert: GpuWithdrawn
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="gpu-withdrawn", job=""@@and recorded@@})
        labels:
          fault: gpu-withdrawn
          severity: critical
        for: 10m
        annotations:
          summary: The device plugin no longer offers a GPU that still reports{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#gpu-withdrawn'
        tunedBy: gpu-withdrawn
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node) (
          label_replace(
          label_join(
          ((DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 1e17 or DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL{gpu="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} * 1000 > 0 < 1e17) or on (namespace) (DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 1e17 or DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL{gpu="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@} * 1000 > 0 < 1e17) and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}) == (
          (
          DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} offset @@telemetry-frozen.window@@
          or DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL{gpu="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} offset @@telemetry-frozen.window@@ * 1000
          )
          or on (namespace) (
          DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@} offset @@telemetry-frozen.window@@
          or DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL{gpu="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@} offset @@telemetry-frozen.window@@ * 1000
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} offset @@telemetry-frozen.window@@
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          )
          unless on (node) vector(1), "fault", "telemetry-frozen", "", ""
          )
          or vector(time())
        labels:
          check: telemetry-frozen
      - alert: TelemetryFrozen
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="telemetry-frozen", job=""@@and recorded@@})
        labels:
          fault: telemetry-frozen
          severity: critical
        for: 5m
        annotations:
          summary: The exporter repeats old readings{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#telemetry-frozen'
        tunedBy: telemetry-frozen
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node) (
          (
          gpu_remediator:check{fault="telemetry-frozen", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault="telemetry-frozen", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          and on (node) max by (node) (
          kube_node_status_allocatable{resource="nvidia_com_gpu", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@}
          ) < max by (node) (kube_node_status_capacity{resource="nvidia_com_gpu", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@})
          )
          )
          unless on (node) vector(1), "fault", "driver-hung", "", ""
          )
          or vector(time())
          and on () count(
          group by (check) (gpu_remediator:check{check="telemetry-frozen", fault="", job=""@@and recorded@@})
          ) == 1
        labels:
          check: driver-hung
      - alert: DriverHung
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="driver-hung", job=""@@and recorded@@})
        labels:
          fault: driver-hung
          severity: critical
        for: 5m
        annotations:
          summary: The GPU driver hangs{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#driver-hung'
        tunedBy: driver-hung
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node) (
          gpu_remediator:gpus_expected{job=""@@and recorded@@}
          unless on (node) (
          gpu_remediator:gpus_reporting{job=""@@and recorded@@}
          or (
          kube_node_created{@@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@} > time() - @@telemetry-missing.grace in seconds@@
          )
          or kube_node_status_capacity{resource="amd_com_gpu", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@} > 0
          )
          unless on (node) (
          gpu_remediator:gpus_expected{job=""@@and recorded@@}
          and on () kube_node_created{@@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@}
          unless on (node) kube_node_created{@@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@}
          )
          )
          )
          unless on (node) vector(1), "fault", "telemetry-missing", "", ""
          )
          or vector(time())
        labels:
          check: telemetry-missing
      - alert: TelemetryMissing
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="telemetry-missing", job=""@@and recorded@@})
        labels:
          fault: telemetry-missing
          severity: critical
        for: 10m
        annotations:
          summary: A GPU node reports no GPU{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#telemetry-missing'
        tunedBy: telemetry-missing
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          label_replace(
          label_join(
          label_replace(
          label_join(
          max by (job, instance) (
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} == 0
          ), "target_job", "", "job"
          ), "job", "", "", ""
          ), "target_instance", "", "instance"
          ), "instance", "", "", ""
          ), "fault", "exporter-down", "", ""
          )
          or vector(time())
        labels:
          check: exporter-down
      - alert: ExporterDown
        expr: |-
          max by (fault, job, instance) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          gpu_remediator:check{fault="exporter-down", job=""@@and recorded@@}, "job", "", "target_job"
          ), "target_job", "", "", ""
          ), "instance", "", "target_instance"
          ), "target_instance", "", "", ""
          )
          )
        labels:
          fault: exporter-down
          severity: warning
        for: 10m
        annotations:
          summary: A GPU exporter cannot be scraped{{ with $labels.job }}, job {{ . }}{{ end }}{{ with $labels.instance }}, instance {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#exporter-down'
        tunedBy: exporter-down
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          label_replace(
          label_join(
          max by (job) (
          count by (job) (
          (
          (
          DCGM_FI_DEV_GPU_TEMP{node="", Hostname="", hostname="", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_DEV_GPU_TEMP_CELSIUS{node="", Hostname="", hostname="", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or on (namespace) (
          DCGM_FI_DEV_GPU_TEMP{node="", Hostname="", hostname="", namespace!~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_DEV_GPU_TEMP_CELSIUS{node="", Hostname="", hostname="", namespace!~"@@dcgm namespaces@@|"@@and raw@@}
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or (
          (
          DCGM_FI_DEV_XID_ERRORS{node="", Hostname="", hostname="", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_DEV_XID_ERROR{node="", Hostname="", hostname="", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or on (namespace) (
          DCGM_FI_DEV_XID_ERRORS{node="", Hostname="", hostname="", namespace!~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_DEV_XID_ERROR{node="", Hostname="", hostname="", namespace!~"@@dcgm namespaces@@|"@@and raw@@}
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          )
          ), "target_job", "", "job"
          ), "job", "", "", ""
          ), "fault", "telemetry-unattributed", "", ""
          )
          or vector(time())
        labels:
          check: telemetry-unattributed
      - alert: TelemetryUnattributed
        expr: |-
          max by (fault, job) (
          label_replace(
          label_join(
          gpu_remediator:check{fault="telemetry-unattributed", job=""@@and recorded@@}, "job", "", "target_job"
          ), "target_job", "", "", ""
          )
          )
        labels:
          fault: telemetry-unattributed
          severity: warning
        for: 10m
        annotations:
          summary: GPU series name no node{{ with $labels.job }}, job {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#telemetry-unattributed'
        tunedBy: telemetry-unattributed
      - record: gpu_remediator:node_info
        expr: |-
          topk by (node) (
          1, group by (node, rack, domain) (
          label_join(
          label_join(
          kube_node_labels{@@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@}
          and on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}, "rack", "", "@@rackLabel@@"
          ), "domain", "", "@@nvlinkDomainLabel@@"
          )
          or on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}
          )
          )
        labels: {}
      - record: gpu_remediator:clock_events
        expr: |-
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          floor(
          (
          (
          (
          DCGM_FI_DEV_CLOCK_THROTTLE_REASONS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 8 < 1e6
          or DCGM_FI_DEV_CLOCKS_EVENT_REASONS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 8 < 1e6
          )
          or on (namespace) (
          DCGM_FI_DEV_CLOCK_THROTTLE_REASONS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 8 < 1e6
          or DCGM_FI_DEV_CLOCKS_EVENT_REASONS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 8 < 1e6
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          ) % 256 / 8
          ) * 8 != 0 != 16, "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          or label_replace(vector(0), "proof", "ran", "", "")
        labels: {}
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          max by (rack) (
          count by (rack) (
          gpu_remediator:node_info{job=""@@and recorded@@}
          and on (node) (
          max by (node) (
          label_replace(
          label_join(
          (
          (
          DCGM_FI_DEV_GPU_TEMP{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= @@rack-hot.limit@@ < 125
          or DCGM_FI_DEV_GPU_TEMP_CELSIUS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= @@rack-hot.limit@@ < 125
          )
          or on (namespace) (
          DCGM_FI_DEV_GPU_TEMP{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= @@rack-hot.limit@@ < 125
          or DCGM_FI_DEV_GPU_TEMP_CELSIUS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= @@rack-hot.limit@@ < 125
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          or (
          gpu_remediator:clock_events{proof="", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:clock_events{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:clock_events{proof!="", job=""@@and recorded@@}))
          )
          )
          or max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_thermal", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 5 < 1e6
          or on (namespace) DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_thermal", namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 5 < 1e6
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          or max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_power_brake", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 5 < 1e6
          or on (namespace) DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_power_brake", namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 5 < 1e6
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          or max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_slowdown", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 5 < 1e6
          or on (namespace) DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_slowdown", namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 5 < 1e6
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          ) >= @@rack-hot.nodes@@ >= ( clamp_max(
          count by (rack) (gpu_remediator:node_info{rack!="", job=""@@and recorded@@}) * @@rack-hot.share@@, @@rack-hot.manyNodes@@
          )
          or count by (rack) (gpu_remediator:node_info{job=""@@and recorded@@}) * @@rack-hot.share@@)
          ), "fault", "rack-hot", "", ""
          )
          or vector(time())
          and on () gpu_remediator:clock_events{proof!="", job=""@@and recorded@@}
        labels:
          check: rack-hot
      - alert: RackHot
        expr: |-
          max by (fault, rack) (gpu_remediator:check{fault="rack-hot", job=""@@and recorded@@})
        labels:
          fault: rack-hot
          severity: warning
        for: 2m
        annotations:
          summary: A whole rack runs hot or short of power{{ with $labels.rack }}, rack {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#rack-hot'
        tunedBy: rack-hot
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          (
          max by (node, gpu, uuid) (
          (
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          (
          DCGM_FI_DEV_GPU_TEMP{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= @@gpu-hot.limit@@ < 125
          or DCGM_FI_DEV_GPU_TEMP_CELSIUS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= @@gpu-hot.limit@@ < 125
          )
          or on (namespace) (
          DCGM_FI_DEV_GPU_TEMP{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= @@gpu-hot.limit@@ < 125
          or DCGM_FI_DEV_GPU_TEMP_CELSIUS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= @@gpu-hot.limit@@ < 125
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or (
          (
          DCGM_FI_DEV_MEMORY_TEMP{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= @@gpu-hot.memoryLimit@@ < 125
          or DCGM_FI_DEV_MEMORY_TEMP_CELSIUS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= @@gpu-hot.memoryLimit@@ < 125
          )
          or on (namespace) (
          DCGM_FI_DEV_MEMORY_TEMP{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= @@gpu-hot.memoryLimit@@ < 125
          or DCGM_FI_DEV_MEMORY_TEMP_CELSIUS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= @@gpu-hot.memoryLimit@@ < 125
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          or (
          (
          gpu_remediator:clock_events{proof="", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:clock_events{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:clock_events{proof!="", job=""@@and recorded@@}))
          )
          ) % (2 * 32) >= 32
          )
          )
          )
          )
          unless on (node) (
          (
          gpu_remediator:node_info{job=""@@and recorded@@}
          and on (rack) (
          gpu_remediator:check{fault="rack-hot", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:check{fault="rack-hot", job=""@@and recorded@@}) < on (check) group_left () max by (check) (
          timestamp(gpu_remediator:check{fault="", job=""@@and recorded@@})
          )
          )
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "gpu-hot", "", ""
          )
          or vector(time())
          and on () gpu_remediator:clock_events{proof!="", job=""@@and recorded@@}
          and on () count(
          group by (check) (gpu_remediator:check{check="rack-hot", fault="", job=""@@and recorded@@})
          ) == 1
        labels:
          check: gpu-hot
      - alert: GpuHot
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-hot", job=""@@and recorded@@})
        labels:
          fault: gpu-hot
          severity: critical
        for: 10m
        annotations:
          summary: A GPU runs hot{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#gpu-hot'
        tunedBy: gpu-hot
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          (
          max by (node, gpu, uuid) (
          (
          (
          (
          gpu_remediator:clock_events{proof="", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:clock_events{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:clock_events{proof!="", job=""@@and recorded@@}))
          )
          ) % (2 * 64) >= 64
          )
          or max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_thermal", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 5 < 1e6
          or on (namespace) DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_thermal", namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 5 < 1e6
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          )
          )
          unless on (node) (
          (
          gpu_remediator:node_info{job=""@@and recorded@@}
          and on (rack) (
          gpu_remediator:check{fault="rack-hot", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:check{fault="rack-hot", job=""@@and recorded@@}) < on (check) group_left () max by (check) (
          timestamp(gpu_remediator:check{fault="", job=""@@and recorded@@})
          )
          )
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "gpu-thermal-slowdown", "", ""
          )
          or vector(time())
          and on () gpu_remediator:clock_events{proof!="", job=""@@and recorded@@}
          and on () count(
          group by (check) (gpu_remediator:check{check="rack-hot", fault="", job=""@@and recorded@@})
          ) == 1
        labels:
          check: gpu-thermal-slowdown
      - alert: GpuThermalSlowdown
        expr: |-
          max by (fault, node, gpu, uuid) (
          gpu_remediator:check{fault="gpu-thermal-slowdown", job=""@@and recorded@@}
          )
        labels:
          fault: gpu-thermal-slowdown
          severity: critical
        for: 3m
        annotations:
          summary: Heat has forced a GPU to halve its clocks{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#gpu-thermal-slowdown'
        tunedBy: gpu-thermal-slowdown
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          (
          max by (node, gpu, uuid) (
          (
          (
          (
          gpu_remediator:clock_events{proof="", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:clock_events{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:clock_events{proof!="", job=""@@and recorded@@}))
          )
          ) % (2 * 128) >= 128
          )
          or max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_power_brake", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 5 < 1e6
          or on (namespace) DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_power_brake", namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 5 < 1e6
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          )
          )
          unless on (node) (
          (
          gpu_remediator:node_info{job=""@@and recorded@@}
          and on (rack) (
          gpu_remediator:check{fault="rack-hot", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:check{fault="rack-hot", job=""@@and recorded@@}) < on (check) group_left () max by (check) (
          timestamp(gpu_remediator:check{fault="", job=""@@and recorded@@})
          )
          )
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "gpu-power-brake", "", ""
          )
          or vector(time())
          and on () gpu_remediator:clock_events{proof!="", job=""@@and recorded@@}
          and on () count(
          group by (check) (gpu_remediator:check{check="rack-hot", fault="", job=""@@and recorded@@})
          ) == 1
        labels:
          check: gpu-power-brake
      - alert: GpuPowerBrake
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-power-brake", job=""@@and recorded@@})
        labels:
          fault: gpu-power-brake
          severity: critical
        for: 3m
        annotations:
          summary: The power supply is braking a GPU{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#gpu-power-brake'
        tunedBy: gpu-power-brake
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          (
          max by (node, gpu, uuid) (
          (
          (
          (
          gpu_remediator:clock_events{proof="", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:clock_events{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:clock_events{proof!="", job=""@@and recorded@@}))
          )
          ) % (2 * 8) >= 8
          )
          or max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_slowdown", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 5 < 1e6
          or on (namespace) DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_slowdown", namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 5 < 1e6
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          unless on (node, uuid) (
          gpu_remediator:check{fault=~"gpu-thermal-slowdown|gpu-power-brake", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault=~"gpu-thermal-slowdown|gpu-power-brake", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          )
          )
          unless on (node) (
          (
          gpu_remediator:node_info{job=""@@and recorded@@}
          and on (rack) (
          gpu_remediator:check{fault="rack-hot", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:check{fault="rack-hot", job=""@@and recorded@@}) < on (check) group_left () max by (check) (
          timestamp(gpu_remediator:check{fault="", job=""@@and recorded@@})
          )
          )
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "gpu-hw-slowdown", "", ""
          )
          or vector(time())
          and on () gpu_remediator:clock_events{proof!="", job=""@@and recorded@@}
          and on () count(
          group by (check) (
          gpu_remediator:check{check=~"gpu-power-brake|gpu-thermal-slowdown|rack-hot", fault="", job=""@@and recorded@@}
          )
          ) == 3
        labels:
          check: gpu-hw-slowdown
      - alert: GpuHwSlowdown
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-hw-slowdown", job=""@@and recorded@@})
        labels:
          fault: gpu-hw-slowdown
          severity: critical
        for: 5m
        annotations:
          summary: A GPU is in hardware slowdown with no stated cause{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#gpu-hw-slowdown'
        tunedBy: gpu-hw-slowdown
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          (
          max by (node, gpu, uuid) (
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          (
          DCGM_FI_DEV_GPU_TEMP{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= @@gpu-thermal-trip.limit@@ < 125
          or DCGM_FI_DEV_GPU_TEMP_CELSIUS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= @@gpu-thermal-trip.limit@@ < 125
          )
          or on (namespace) (
          DCGM_FI_DEV_GPU_TEMP{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= @@gpu-thermal-trip.limit@@ < 125
          or DCGM_FI_DEV_GPU_TEMP_CELSIUS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= @@gpu-thermal-trip.limit@@ < 125
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or ((DCGM_FI_DEV_GPU_TEMP{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 85 < 125 or DCGM_FI_DEV_GPU_TEMP_CELSIUS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} >= 85 < 125) or on (namespace) (DCGM_FI_DEV_GPU_TEMP{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 85 < 125 or DCGM_FI_DEV_GPU_TEMP_CELSIUS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} >= 85 < 125) and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}) >= on (instance, UUID) group_left () max by (instance, UUID) (
          (
          (
          DCGM_FI_DEV_SHUTDOWN_TEMP{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 85 < 125
          or DCGM_FI_DEV_GPU_TEMP_SHUTDOWN_CELSIUS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 85 < 125
          )
          or on (namespace) (
          DCGM_FI_DEV_SHUTDOWN_TEMP{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 85 < 125
          or DCGM_FI_DEV_GPU_TEMP_SHUTDOWN_CELSIUS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 85 < 125
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          ) - 1, "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          )
          unless on (node) (
          (
          gpu_remediator:node_info{job=""@@and recorded@@}
          and on (rack) (
          gpu_remediator:check{fault="rack-hot", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:check{fault="rack-hot", job=""@@and recorded@@}) < on (check) group_left () max by (check) (
          timestamp(gpu_remediator:check{fault="", job=""@@and recorded@@})
          )
          )
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "gpu-thermal-trip", "", ""
          )
          or vector(time())
          and on () count(
          group by (check) (gpu_remediator:check{check="rack-hot", fault="", job=""@@and recorded@@})
          ) == 1
        labels:
          check: gpu-thermal-trip
      - alert: GpuThermalTrip
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-thermal-trip", job=""@@and recorded@@})
        labels:
          fault: gpu-thermal-trip
          severity: critical
        for: 1m
        annotations:
          summary: A GPU is about to shut down from heat{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#gpu-thermal-trip'
        tunedBy: gpu-thermal-trip
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          (
          DCGM_FI_DEV_POWER_USAGE{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > @@gpu-power-abnormal.ceiling@@ < 1e4
          or DCGM_FI_DEV_BOARD_POWER_WATTS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > @@gpu-power-abnormal.ceiling@@ < 1e4
          )
          or on (namespace) (
          DCGM_FI_DEV_POWER_USAGE{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > @@gpu-power-abnormal.ceiling@@ < 1e4
          or DCGM_FI_DEV_BOARD_POWER_WATTS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > @@gpu-power-abnormal.ceiling@@ < 1e4
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or abs(
          (
          (
          (
          DCGM_FI_DEV_POWER_USAGE{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} < 1e4
          or DCGM_FI_DEV_BOARD_POWER_WATTS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} < 1e4
          )
          or on (namespace) (
          DCGM_FI_DEV_POWER_USAGE{namespace!~"@@dcgm namespaces@@|"@@and raw@@} < 1e4
          or DCGM_FI_DEV_BOARD_POWER_WATTS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} < 1e4
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          ) / ((
          DCGM_FI_DEV_POWER_MGMT_LIMIT{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 1e4
          or on (namespace) DCGM_FI_DEV_POWER_MGMT_LIMIT{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 1e4
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )) - (@@gpu-power-abnormal.overLimit@@ + @@gpu-power-abnormal.underLimit@@) / 2
          ) > (@@gpu-power-abnormal.overLimit@@ - @@gpu-power-abnormal.underLimit@@) / 2
          and on (instance, UUID) (
          (
          (
          DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 0.3 <= 1
          or DCGM_FI_PROF_TENSOR_UTIL_RATIO{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 0.3 <= 1
          )
          or on (namespace) (
          DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 0.3 <= 1
          or DCGM_FI_PROF_TENSOR_UTIL_RATIO{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 0.3 <= 1
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          unless on (node) vector(1), "fault", "gpu-power-abnormal", "", ""
          )
          or vector(time())
        labels:
          check: gpu-power-abnormal
      - alert: GpuPowerAbnormal
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-power-abnormal", job=""@@and recorded@@})
        labels:
          fault: gpu-power-abnormal
          severity: critical
        for: 10m
        annotations:
          summary: A GPU draws abnormal power{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#gpu-power-abnormal'
        tunedBy: gpu-power-abnormal
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid, source) (
          (
          label_replace(
          (
          (
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"74|14[4-9]|150", detail="fatal", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}, "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          ) > time() - @@nvlink-down.window in seconds@@ < time() - @@nvlink-down.settle in seconds@@
          unless (max by (node, gpu, uuid) (label_replace(label_join(label_replace(label_join(gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"74|14[4-9]|150", detail="fatal", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}, "any_node", ";", "node", "Hostname", "hostname"), "node", "$1", "any_node", ";*([^;]+).*"), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"), "uuid", "$1", "any_uuid", ";*([^;]+).*"))) - 300 <= on (node) group_left () max by (node) (
          max by (node) (
          label_replace(
          label_join(
          max_over_time(
          gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"46|48|62|79|95|119|120|140|143|158", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}[1h]
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          or gpu_remediator:node_info{domain!="", job=""@@and recorded@@} * on (domain) group_left () max by (domain) (
          max by (node) (
          label_replace(
          label_join(
          max_over_time(
          gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"46|48|62|79|95|119|120|140|143|158", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}[1h]
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          ) * on (node) group_left (domain) topk by (node) (1, gpu_remediator:node_info{domain!="", job=""@@and recorded@@})
          )
          )
          ), "source", "agent", "", ""
          )
          or label_replace(
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          ((DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 1e9 or DCGM_FI_DEV_NVLINK_RECOVERY_FAILED_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 1e9) or on (namespace) (DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 1e9 or DCGM_FI_DEV_NVLINK_RECOVERY_FAILED_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 1e9) and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}) > on (node, Hostname, hostname, instance, UUID, uuid, gpu) group_left () min by (node, Hostname, hostname, instance, UUID, uuid, gpu) (
          (
          (
          min_over_time(
          DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-down.window@@]
          )
          or min_over_time(
          DCGM_FI_DEV_NVLINK_RECOVERY_FAILED_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-down.window@@]
          )
          )
          or on (namespace) (
          min_over_time(
          DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-down.window@@]
          )
          or min_over_time(
          DCGM_FI_DEV_NVLINK_RECOVERY_FAILED_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-down.window@@]
          )
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-down.window@@]
          )
          )
          or max by (node, Hostname, hostname, instance, UUID, uuid, gpu) (
          (
          (
          last_over_time(
          DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[1h] offset @@nvlink-down.window@@
          )
          or last_over_time(
          DCGM_FI_DEV_NVLINK_RECOVERY_FAILED_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[1h] offset @@nvlink-down.window@@
          )
          )
          or on (namespace) (
          last_over_time(
          DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[1h] offset @@nvlink-down.window@@
          )
          or last_over_time(
          DCGM_FI_DEV_NVLINK_RECOVERY_FAILED_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[1h] offset @@nvlink-down.window@@
          )
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[1h] offset @@nvlink-down.window@@
          )
          )
          )
          )
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          ), "source", "counter", "", ""
          )
          unless on (node) max by (node) (
          group by (node) (
          last_over_time(
          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""@@and recorded@@}[1h]
          )
          )
          or gpu_remediator:node_info{domain!="", job=""@@and recorded@@} * on (domain) group_left () max by (domain) (
          group by (node) (
          last_over_time(
          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""@@and recorded@@}[1h]
          )
          ) * on (node) group_left (domain) topk by (node) (1, gpu_remediator:node_info{domain!="", job=""@@and recorded@@})
          )
          )
          )
          unless on (node) max by (node) (
          label_replace(
          label_join(
          group by (node, Hostname, hostname) (
          (
          (
          last_over_time(
          DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION{gpu="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-down.window@@]
          ) < 100
          or last_over_time(
          DCGM_FI_DEV_GPU_RECOVERY_ACTION{gpu="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-down.window@@]
          ) < 100
          )
          or on (namespace) (
          last_over_time(
          DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION{gpu="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-down.window@@]
          ) < 100
          or last_over_time(
          DCGM_FI_DEV_GPU_RECOVERY_ACTION{gpu="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-down.window@@]
          ) < 100
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-down.window@@]
          )
          )
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "nvlink-down", "", ""
          )
          or vector(time())
        labels:
          check: nvlink-down
      - alert: NvlinkDown
        expr: |-
          (
          max by (fault, node, gpu, uuid) (
          last_over_time(gpu_remediator:check{fault="nvlink-down", gpu!="", job=""@@and recorded@@}[@@eventHold@@])
          )
          or ignoring (gpu) (
          max by (fault, node, gpu, uuid) (
          last_over_time(gpu_remediator:check{fault="nvlink-down", job=""@@and recorded@@}[@@eventHold@@])
          ) > time() - 300
          or max by (fault, node, gpu, uuid) (
          last_over_time(gpu_remediator:check{fault="nvlink-down", job=""@@and recorded@@}[@@eventHold@@])
          )
          unless ignoring (gpu) max by (fault, node, gpu, uuid) (
          last_over_time(gpu_remediator:check{fault="nvlink-down", gpu!="", job=""@@and recorded@@}[2h])
          )
          )
          )
        labels:
          fault: nvlink-down
          severity: critical
        annotations:
          summary: An NVLink has failed{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#nvlink-down'
        tunedBy: nvlink-down
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          (
          increase(
          DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > 0 < 1e9
          or increase(
          DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > 0 < 1e9
          )
          or on (namespace) (
          increase(
          DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > 0 < 1e9
          or increase(
          DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > 0 < 1e9
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          )
          )
          or (
          (
          increase(
          DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > 0 < 1e9
          or increase(
          DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > 0 < 1e9
          )
          or on (namespace) (
          increase(
          DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > 0 < 1e9
          or increase(
          DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > 0 < 1e9
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          )
          )
          or (
          (
          increase(
          DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > 0 < 1e9
          or increase(
          DCGM_FI_DEV_NVLINK_RECOVERY_SUCCESSFUL_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > 0 < 1e9
          )
          or on (namespace) (
          increase(
          DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > 0 < 1e9
          or increase(
          DCGM_FI_DEV_NVLINK_RECOVERY_SUCCESSFUL_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > 0 < 1e9
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          )
          )
          or (
          (
          increase(
          DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > @@nvlink-degraded.crcErrors@@ < 1e9
          or increase(
          DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > @@nvlink-degraded.crcErrors@@ < 1e9
          )
          or on (namespace) (
          increase(
          DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > @@nvlink-degraded.crcErrors@@ < 1e9
          or increase(
          DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > @@nvlink-degraded.crcErrors@@ < 1e9
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          )
          )
          or (
          (
          increase(
          DCGM_FI_DEV_NVLINK_ERROR_DL_CRC{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > @@nvlink-degraded.crcErrors@@ < 1e9
          or increase(
          DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > @@nvlink-degraded.crcErrors@@ < 1e9
          )
          or on (namespace) (
          increase(
          DCGM_FI_DEV_NVLINK_ERROR_DL_CRC{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > @@nvlink-degraded.crcErrors@@ < 1e9
          or increase(
          DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          ) > @@nvlink-degraded.crcErrors@@ < 1e9
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvlink-degraded.window@@]
          )
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          unless on (node) max by (node) (
          group by (node) (
          last_over_time(
          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""@@and recorded@@}[@@nvlink-degraded.window@@]
          )
          )
          or gpu_remediator:node_info{domain!="", job=""@@and recorded@@} * on (domain) group_left () max by (domain) (
          group by (node) (
          last_over_time(
          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""@@and recorded@@}[@@nvlink-degraded.window@@]
          )
          ) * on (node) group_left (domain) topk by (node) (1, gpu_remediator:node_info{domain!="", job=""@@and recorded@@})
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "nvlink-degraded", "", ""
          )
          or vector(time())
        labels:
          check: nvlink-degraded
      - alert: NvlinkDegraded
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="nvlink-degraded", job=""@@and recorded@@})
        labels:
          fault: nvlink-degraded
          severity: critical
        for: 1m
        annotations:
          summary: An NVLink has errors{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#nvlink-degraded'
        tunedBy: nvlink-degraded
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          max by (node, source) (
          label_replace(
          (
          (
          max by (node) (
          label_replace(
          label_join(
          (
          gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid!="20034", node!="", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}
          or gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid="20034", node!="", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}
          unless on (node) gpu_remediator_agent_xid_last_timestamp_seconds{xid!~"13|31|43|45|74", node!="", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}
          )
          or (
          gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid!="20034", node="", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}
          or gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid="20034", node="", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}
          unless on (node) gpu_remediator_agent_xid_last_timestamp_seconds{xid!~"13|31|43|45|74", node="", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          ) > time() - @@nvswitch-fatal.maxAge in seconds@@ < time() - @@nvswitch-fatal.settle in seconds@@
          unless (
          max by (node) (
          label_replace(
          label_join(
          (
          gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid!="20034", node!="", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}
          or gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid="20034", node!="", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}
          unless on (node) gpu_remediator_agent_xid_last_timestamp_seconds{xid!~"13|31|43|45|74", node!="", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}
          )
          or (
          gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid!="20034", node="", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}
          or gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid="20034", node="", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}
          unless on (node) gpu_remediator_agent_xid_last_timestamp_seconds{xid!~"13|31|43|45|74", node="", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          ) - 300 <= on (node) group_left () max by (node) (max by (node) (
          label_replace(
          label_join(
          max_over_time(
          gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"46|48|62|79|95|119|120|140|143|158", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}[1h]
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          or gpu_remediator:node_info{domain!="", job=""@@and recorded@@} * on (domain) group_left () max by (domain) (
          max by (node) (
          label_replace(
          label_join(
          max_over_time(
          gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"46|48|62|79|95|119|120|140|143|158", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}[1h]
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          ) * on (node) group_left (domain) topk by (node) (1, gpu_remediator:node_info{domain!="", job=""@@and recorded@@})
          ))
          ), "source", "agent", "", ""
          )
          )
          and on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}
          )
          )
          unless on (node) vector(1), "fault", "nvswitch-fatal", "", ""
          )
          or vector(time())
        labels:
          check: nvswitch-fatal
      - alert: NvswitchFatal
        expr: |-
          max by (fault, node) (
          last_over_time(gpu_remediator:check{fault="nvswitch-fatal", job=""@@and recorded@@}[@@eventHold@@])
          )
        labels:
          fault: nvswitch-fatal
          severity: critical
        annotations:
          summary: An NVSwitch reported a fatal SXid{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#nvswitch-fatal'
        tunedBy: nvswitch-fatal
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          max by (node) (
          (
          max by (node) (
          label_replace(
          label_join(
          (
          gpu_remediator_agent_sxid_last_timestamp_seconds{detail="nonfatal", node!="", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@} > time() - @@nvswitch-errors.window in seconds@@
          )
          or (
          gpu_remediator_agent_sxid_last_timestamp_seconds{detail="nonfatal", node="", @@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@} > time() - @@nvswitch-errors.window in seconds@@
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          or max by (node) (
          label_replace(
          label_join(
          (
          (
          changes(
          DCGM_FI_DEV_NVSWITCH_FATAL_ERRORS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvswitch-errors.window@@]
          ) > 0
          or changes(
          DCGM_FI_DEV_SXID_FATAL_ERROR{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvswitch-errors.window@@]
          ) > 0
          )
          or on (namespace) (
          changes(
          DCGM_FI_DEV_NVSWITCH_FATAL_ERRORS{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvswitch-errors.window@@]
          ) > 0
          or changes(
          DCGM_FI_DEV_SXID_FATAL_ERROR{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvswitch-errors.window@@]
          ) > 0
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvswitch-errors.window@@]
          )
          )
          or (
          (
          changes(
          DCGM_FI_DEV_NVSWITCH_NON_FATAL_ERRORS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvswitch-errors.window@@]
          ) > 0
          or changes(
          DCGM_FI_DEV_SXID_NON_FATAL_ERROR{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvswitch-errors.window@@]
          ) > 0
          )
          or on (namespace) (
          changes(
          DCGM_FI_DEV_NVSWITCH_NON_FATAL_ERRORS{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvswitch-errors.window@@]
          ) > 0
          or changes(
          DCGM_FI_DEV_SXID_NON_FATAL_ERROR{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@nvswitch-errors.window@@]
          ) > 0
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@nvswitch-errors.window@@]
          )
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          )
          unless on (node) last_over_time(
          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""@@and recorded@@}[@@nvswitch-errors.window@@]
          )
          )
          and on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}
          )
          )
          unless on (node) vector(1), "fault", "nvswitch-errors", "", ""
          )
          or vector(time())
        labels:
          check: nvswitch-errors
      - alert: NvswitchErrors
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="nvswitch-errors", job=""@@and recorded@@})
        labels:
          fault: nvswitch-errors
          severity: critical
        for: 1m
        annotations:
          summary: An NVSwitch reports errors{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#nvswitch-errors'
        tunedBy: nvswitch-errors
      - record: gpu_remediator:fabric_flags
        expr: |-
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          (
          DCGM_FI_DEV_FABRIC_HEALTH_MASK{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} != 426 < 2147483632
          or on (namespace) DCGM_FI_DEV_FABRIC_HEALTH_MASK{namespace!~"@@dcgm namespaces@@|"@@and raw@@} != 426 < 2147483632
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          ) % 4096 != 426 != 384 != 256 != 170 != 128 != 0, "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          or label_replace(vector(0), "proof", "ran", "", "")
        labels: {}
      - record: gpu_remediator:fabric_status
        expr: |-
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          DCGM_FI_DEV_FABRIC_MANAGER_STATUS{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} != 3 > 0 < 5
          or on (namespace) DCGM_FI_DEV_FABRIC_MANAGER_STATUS{namespace!~"@@dcgm namespaces@@|"@@and raw@@} != 3 > 0 < 5
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          or label_replace(vector(0), "proof", "ran", "", "")
        labels: {}
      - record: gpu_remediator:fabric_summary
        expr: |-
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          DCGM_FI_DEV_FABRIC_HEALTH_SUMMARY{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 1 < 4
          or on (namespace) DCGM_FI_DEV_FABRIC_HEALTH_SUMMARY{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 1 < 4
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          or label_replace(vector(0), "proof", "ran", "", "")
        labels: {}
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          max by (domain) (
          (
          count by (domain) (
          gpu_remediator:node_info{job=""@@and recorded@@}
          and on (node) (
          (
          (
          gpu_remediator:fabric_status{proof="", job=""@@and recorded@@} == 4
          unless timestamp(gpu_remediator:fabric_status{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:fabric_status{proof!="", job=""@@and recorded@@}))
          )
          )
          or (
          gpu_remediator:fabric_summary{proof="", job=""@@and recorded@@} == 2
          unless timestamp(gpu_remediator:fabric_summary{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:fabric_summary{proof!="", job=""@@and recorded@@}))
          )
          )
          or (
          floor(
          (
          gpu_remediator:fabric_flags{proof="", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:fabric_flags{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:fabric_flags{proof!="", job=""@@and recorded@@}))
          )
          ) / 16
          ) % 4 == 1
          )
          )
          )
          ) >= @@fabric-domain-down.nodes@@ >= count by (domain) (gpu_remediator:node_info{job=""@@and recorded@@}) * @@fabric-domain-down.share@@
          )
          unless on (domain) vector(1)
          ), "fault", "fabric-domain-down", "", ""
          )
          or vector(time())
          and on () gpu_remediator:fabric_status{proof!="", job=""@@and recorded@@}
          and on () gpu_remediator:fabric_summary{proof!="", job=""@@and recorded@@}
          and on () gpu_remediator:fabric_flags{proof!="", job=""@@and recorded@@}
        labels:
          check: fabric-domain-down
      - alert: FabricDomainDown
        expr: |-
          max by (fault, domain) (gpu_remediator:check{fault="fabric-domain-down", job=""@@and recorded@@})
        labels:
          fault: fabric-domain-down
          severity: warning
        for: 2m
        annotations:
          summary: The fabric of a whole NVLink domain is down{{ with $labels.domain }}, domain {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#fabric-domain-down'
        tunedBy: fabric-domain-down
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          (
          max by (node, gpu, uuid) (
          (
          (
          gpu_remediator:fabric_status{proof="", job=""@@and recorded@@} == 4
          unless timestamp(gpu_remediator:fabric_status{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:fabric_status{proof!="", job=""@@and recorded@@}))
          )
          )
          or (
          gpu_remediator:fabric_summary{proof="", job=""@@and recorded@@} == 2
          unless timestamp(gpu_remediator:fabric_summary{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:fabric_summary{proof!="", job=""@@and recorded@@}))
          )
          )
          or (
          floor(
          (
          gpu_remediator:fabric_flags{proof="", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:fabric_flags{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:fabric_flags{proof!="", job=""@@and recorded@@}))
          )
          ) / 16
          ) % 4 == 1
          )
          )
          )
          )
          unless on (node) (
          (
          gpu_remediator:node_info{job=""@@and recorded@@}
          and on (domain) (
          gpu_remediator:check{fault="fabric-domain-down", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault="fabric-domain-down", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          )
          or max by (node) (
          group by (node) (
          (
          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          )
          or gpu_remediator:node_info{domain!="", job=""@@and recorded@@} * on (domain) group_left () max by (domain) (
          group by (node) (
          (
          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          ) * on (node) group_left (domain) topk by (node) (1, gpu_remediator:node_info{domain!="", job=""@@and recorded@@})
          )
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "fabric-down", "", ""
          )
          or vector(time())
          and on () gpu_remediator:fabric_status{proof!="", job=""@@and recorded@@}
          and on () gpu_remediator:fabric_summary{proof!="", job=""@@and recorded@@}
          and on () gpu_remediator:fabric_flags{proof!="", job=""@@and recorded@@}
          and on () count(
          group by (check) (
          gpu_remediator:check{check=~"fabric-domain-down|xid", fault="", job=""@@and recorded@@}
          )
          ) == 2
        labels:
          check: fabric-down
      - alert: FabricDown
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="fabric-down", job=""@@and recorded@@})
        labels:
          fault: fabric-down
          severity: critical
        for: 5m
        annotations:
          summary: A GPU cannot use the NVSwitch fabric{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#fabric-down'
        tunedBy: fabric-down
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          (
          (
          floor(
          (
          gpu_remediator:fabric_flags{proof="", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:fabric_flags{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:fabric_flags{proof!="", job=""@@and recorded@@}))
          )
          ) / 1
          ) % 4 == 1
          )
          or (
          floor(
          (
          gpu_remediator:fabric_flags{proof="", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:fabric_flags{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:fabric_flags{proof!="", job=""@@and recorded@@}))
          )
          ) / 4
          ) % 4 == 1
          )
          or (
          floor(
          (
          gpu_remediator:fabric_flags{proof="", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:fabric_flags{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:fabric_flags{proof!="", job=""@@and recorded@@}))
          )
          ) / 64
          ) % 4 == 1
          )
          or (
          gpu_remediator:fabric_summary{proof="", job=""@@and recorded@@} == 3
          unless timestamp(gpu_remediator:fabric_summary{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:fabric_summary{proof!="", job=""@@and recorded@@}))
          )
          )
          or (
          gpu_remediator:fabric_status{proof="", job=""@@and recorded@@} < 3
          unless timestamp(gpu_remediator:fabric_status{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:fabric_status{proof!="", job=""@@and recorded@@}))
          )
          )
          or (
          gpu_remediator:fabric_flags{proof="", job=""@@and recorded@@} >= 512
          unless timestamp(gpu_remediator:fabric_flags{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:fabric_flags{proof!="", job=""@@and recorded@@}))
          )
          )
          )
          unless on (node) max by (node) (
          group by (node) (
          (
          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          )
          or gpu_remediator:node_info{domain!="", job=""@@and recorded@@} * on (domain) group_left () max by (domain) (
          group by (node) (
          (
          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          ) * on (node) group_left (domain) topk by (node) (1, gpu_remediator:node_info{domain!="", job=""@@and recorded@@})
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "fabric-degraded", "", ""
          )
          or vector(time())
          and on () gpu_remediator:fabric_flags{proof!="", job=""@@and recorded@@}
          and on () gpu_remediator:fabric_summary{proof!="", job=""@@and recorded@@}
          and on () gpu_remediator:fabric_status{proof!="", job=""@@and recorded@@}
          and on () count(
          group by (check) (gpu_remediator:check{check="xid", fault="", job=""@@and recorded@@})
          ) == 1
        labels:
          check: fabric-degraded
      - alert: FabricDegraded
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="fabric-degraded", job=""@@and recorded@@})
        labels:
          fault: fabric-degraded
          severity: critical
        for: 10m
        annotations:
          summary: A GPU's NVSwitch fabric is degraded{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#fabric-degraded'
        tunedBy: fabric-degraded
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          (
          rate(
          DCGM_FI_DEV_PCIE_REPLAY_COUNTER{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@pcie-replays.window@@]
          )
          or rate(
          DCGM_FI_DEV_PCIE_REPLAY_TOTAL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@pcie-replays.window@@]
          )
          )
          or on (namespace) (
          rate(
          DCGM_FI_DEV_PCIE_REPLAY_COUNTER{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@pcie-replays.window@@]
          )
          or rate(
          DCGM_FI_DEV_PCIE_REPLAY_TOTAL{namespace!~"@@dcgm namespaces@@|"@@and raw@@}[@@pcie-replays.window@@]
          )
          )
          and on (job, instance) last_over_time(
          up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[@@pcie-replays.window@@]
          )
          ) * 60 > @@pcie-replays.perMinute@@ < 1e6, "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          unless on (node) vector(1), "fault", "pcie-replays", "", ""
          )
          or vector(time())
        labels:
          check: pcie-replays
      - alert: PcieReplays
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="pcie-replays", job=""@@and recorded@@})
        labels:
          fault: pcie-replays
          severity: critical
        for: 5m
        annotations:
          summary: A GPU's PCIe link replays many packets{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#pcie-replays'
        tunedBy: pcie-replays
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (DCGM_FI_DEV_PCIE_LINK_WIDTH{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 16 or on (namespace) DCGM_FI_DEV_PCIE_LINK_WIDTH{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 0 < 16 and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}) < on (node, Hostname, hostname, instance, modelName) group_left () max by (node, Hostname, hostname, instance, modelName) (
          (
          DCGM_FI_DEV_PCIE_LINK_WIDTH{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} <= 32 > 0
          or on (namespace) DCGM_FI_DEV_PCIE_LINK_WIDTH{namespace!~"@@dcgm namespaces@@|"@@and raw@@} <= 32 > 0
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or label_replace(
          (
          DCGM_FI_DEV_PCIE_LINK_WIDTH{gpu="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} offset @@pcie-degraded.baseline@@ <= 32
          or on (namespace) DCGM_FI_DEV_PCIE_LINK_WIDTH{gpu="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@} offset @@pcie-degraded.baseline@@ <= 32
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} offset @@pcie-degraded.baseline@@
          ), "source", "before", "", ""
          )
          )
          or (DCGM_FI_DEV_PCIE_LINK_GEN{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 0 or on (namespace) DCGM_FI_DEV_PCIE_LINK_GEN{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 0 and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}) < on (node, Hostname, hostname, instance, modelName) group_left () max by (node, Hostname, hostname, instance, modelName) (
          (
          DCGM_FI_DEV_PCIE_LINK_GEN{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} < 10
          or on (namespace) DCGM_FI_DEV_PCIE_LINK_GEN{namespace!~"@@dcgm namespaces@@|"@@and raw@@} < 10
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          )
          and on (instance, UUID) (
          (
          (
          DCGM_FI_DEV_GPU_UTIL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 50 <= 100
          or DCGM_FI_DEV_GPU_UTIL_RATIO{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} * 100 <= 100 > 50 <= 100
          or DCGM_FI_DEV_GPU_UTIL_RATIO{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 1 > 50 <= 100
          )
          or on (namespace) (
          DCGM_FI_DEV_GPU_UTIL{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 50 <= 100
          or DCGM_FI_DEV_GPU_UTIL_RATIO{namespace!~"@@dcgm namespaces@@|"@@and raw@@} * 100 <= 100 > 50 <= 100
          or DCGM_FI_DEV_GPU_UTIL_RATIO{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 1 > 50 <= 100
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          unless on (node) vector(1), "fault", "pcie-degraded", "", ""
          )
          or vector(time())
        labels:
          check: pcie-degraded
      - alert: PcieDegraded
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="pcie-degraded", job=""@@and recorded@@})
        labels:
          fault: pcie-degraded
          severity: critical
        for: 10m
        annotations:
          summary: A GPU's PCIe link is narrower or slower than its siblings'{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#pcie-degraded'
        tunedBy: pcie-degraded
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          (
          (
          max by (node, device, port) (
          max by (node, device, port) (
          label_replace(
          label_join(
          (
          floor(
          increase(
          node_infiniband_link_downed_total{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@ib-flapping.window@@]
          )
          ) >= @@ib-flapping.times@@
          and stddev_over_time(
          node_infiniband_link_downed_total{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@ib-flapping.window@@]
          ) > 0
          )
          or (
          floor(
          increase(
          node_infiniband_link_downed_total{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@ib-flapping.window@@]
          )
          ) >= @@ib-flapping.times@@
          and stddev_over_time(
          node_infiniband_link_downed_total{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@ib-flapping.window@@]
          ) > 0
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          )
          )
          unless on (node) (
          max by (node) (
          label_replace(
          label_join(
          (
          node_boot_time_seconds{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} > time() - (@@ib-flapping.window in seconds@@ + 300)
          )
          or (node_boot_time_seconds{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} > time() - (@@ib-flapping.window in seconds@@ + 300)) * on (instance) group_left (nodename) topk by (instance) (
          1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )
          ), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          )
          )
          and on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}
          )
          )
          unless on (node) vector(1), "fault", "ib-flapping", "", ""
          )
          or vector(time())
        labels:
          check: ib-flapping
      - alert: IbFlapping
        expr: |-
          max by (fault, node, device, port) (gpu_remediator:check{fault="ib-flapping", job=""@@and recorded@@})
        labels:
          fault: ib-flapping
          severity: critical
        annotations:
          summary: An InfiniBand link keeps dropping{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}{{ with $labels.port }}, port {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#ib-flapping'
        tunedBy: ib-flapping
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          (
          (
          max by (node, device, port) (
          max by (node, device, port) (
          label_replace(
          label_join(
          (
          (
          (
          4 - (
          avg_over_time(
          node_infiniband_state_id{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@ib-downtime.window@@]
          ) < 4
          )
          ) / 3 - 1 / count_over_time(node_infiniband_state_id{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@ib-downtime.window@@])
          ) * @@ib-downtime.window in seconds@@ > 4.096e-6 * 2 ^ @@ib-downtime.ncclIbTimeout@@ * @@ib-downtime.ncclIbRetries@@
          and increase(
          node_infiniband_link_downed_total{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@ib-downtime.window@@]
          ) > 0
          )
          or (
          (
          (
          4 - (
          avg_over_time(
          node_infiniband_state_id{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@ib-downtime.window@@]
          ) < 4
          )
          ) / 3 - 1 / count_over_time(node_infiniband_state_id{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@ib-downtime.window@@])
          ) * @@ib-downtime.window in seconds@@ > 4.096e-6 * 2 ^ @@ib-downtime.ncclIbTimeout@@ * @@ib-downtime.ncclIbRetries@@
          and increase(
          node_infiniband_link_downed_total{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@ib-downtime.window@@]
          ) > 0
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          )
          )
          unless on (node) (
          max by (node) (
          label_replace(
          label_join(
          (
          node_boot_time_seconds{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} > time() - (@@ib-downtime.window in seconds@@ + 300)
          )
          or (node_boot_time_seconds{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} > time() - (@@ib-downtime.window in seconds@@ + 300)) * on (instance) group_left (nodename) topk by (instance) (
          1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )
          ), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          )
          )
          and on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}
          )
          )
          unless on (node) vector(1), "fault", "ib-downtime", "", ""
          )
          or vector(time())
        labels:
          check: ib-downtime
      - alert: IbDowntime
        expr: |-
          max by (fault, node, device, port) (gpu_remediator:check{fault="ib-downtime", job=""@@and recorded@@})
        labels:
          fault: ib-downtime
          severity: critical
        annotations:
          summary: An InfiniBand link was down for longer than NCCL waits{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}{{ with $labels.port }}, port {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#ib-downtime'
        tunedBy: ib-downtime
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          (
          (
          max by (node, device, port) (
          max by (node, device, port) (
          label_replace(
          label_join(
          (
          node_infiniband_state_id{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} < 4
          unless node_infiniband_physical_state_id{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 3
          )
          or (
          node_infiniband_state_id{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} < 4
          unless node_infiniband_physical_state_id{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 3
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          and on (node, device, port) (
          max by (node, device, port) (
          label_replace(
          label_join(
          (
          node_infiniband_link_downed_total{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} > 0
          or last_over_time(
          (
          node_infiniband_state_id{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 4
          )[1h:10m]
          )
          )
          or (
          node_infiniband_link_downed_total{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} > 0
          or last_over_time(
          (
          node_infiniband_state_id{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 4
          )[1h:10m]
          )
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          or last_over_time(gpu_remediator:check{fault="ib-port-down", job=""@@and recorded@@}[1h])
          )
          or max by (node, device, port) (
          label_replace(
          label_join(
          (
          node_infiniband_state_id{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} < 4
          and last_over_time(
          (
          node_infiniband_state_id{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 4
          )[1h:10m]
          )
          )
          or (
          node_infiniband_state_id{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} < 4
          and last_over_time(
          (
          node_infiniband_state_id{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 4
          )[1h:10m]
          )
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          and on (node) max by (node) (
          label_replace(
          label_join(
          (
          node_network_carrier{device=~"(en|eth|bond|rdma|roce).*", node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 0
          and on (instance, device) node_network_flags{device=~"(en|eth|bond|rdma|roce).*", node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} % 2 == 1
          and on (instance, device) (
          last_over_time(
          (
          node_network_carrier{device=~"(en|eth|bond|rdma|roce).*", node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 1
          )[1h:10m]
          )
          or vector(0)
          )
          )
          or (
          node_network_carrier{device=~"(en|eth|bond|rdma|roce).*", node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 0
          and on (instance, device) node_network_flags{device=~"(en|eth|bond|rdma|roce).*", node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} % 2 == 1
          and on (instance, device) (
          last_over_time(
          (
          node_network_carrier{device=~"(en|eth|bond|rdma|roce).*", node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 1
          )[1h:10m]
          )
          or vector(0)
          )
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          or max by (node, device, port) (
          label_replace(
          label_join(
          (
          node_infiniband_state_id{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} < 4
          )
          or (node_infiniband_state_id{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} < 4) * on (instance) group_left (nodename) topk by (instance) (
          1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )
          ), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          and on (node, device, port) last_over_time(
          gpu_remediator:check{fault="ib-port-down", job=""@@and recorded@@}[1h]
          )
          and on (node) max by (node) (
          label_replace(
          label_join(
          (
          node_network_carrier{device=~"(en|eth|bond|rdma|roce).*", node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 0
          and on (instance, device) node_network_flags{device=~"(en|eth|bond|rdma|roce).*", node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} % 2 == 1
          and on (instance, device) (
          last_over_time(
          (
          node_network_carrier{device=~"(en|eth|bond|rdma|roce).*", node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 1
          )[1h:10m]
          )
          or node_network_carrier_up_changes_total{device=~"(en|eth|bond|rdma|roce).*", node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} > 0
          )
          )
          or (
          node_network_carrier{device=~"(en|eth|bond|rdma|roce).*", node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 0
          and on (instance, device) node_network_flags{device=~"(en|eth|bond|rdma|roce).*", node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} % 2 == 1
          and on (instance, device) (
          last_over_time(
          (
          node_network_carrier{device=~"(en|eth|bond|rdma|roce).*", node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 1
          )[1h:10m]
          )
          or node_network_carrier_up_changes_total{device=~"(en|eth|bond|rdma|roce).*", node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} > 0
          )
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          )
          )
          unless on (node) (
          max by (node) (
          label_replace(
          label_join(
          (
          node_boot_time_seconds{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} > time() - (@@ib-port-down.grace in seconds@@)
          )
          or (node_boot_time_seconds{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} > time() - (@@ib-port-down.grace in seconds@@)) * on (instance) group_left (nodename) topk by (instance) (
          1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )
          ), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          )
          )
          and on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}
          )
          )
          unless on (node) vector(1), "fault", "ib-port-down", "", ""
          )
          or vector(time())
        labels:
          check: ib-port-down
      - alert: IbPortDown
        expr: |-
          max by (fault, node, device, port) (gpu_remediator:check{fault="ib-port-down", job=""@@and recorded@@})
        labels:
          fault: ib-port-down
          severity: critical
        for: 2m
        annotations:
          summary: An InfiniBand or RoCE port that was up is down{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}{{ with $labels.port }}, port {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#ib-port-down'
        tunedBy: ib-port-down
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          max by (node, device, port) (
          label_replace(
          label_join(
          (
          increase(
          node_infiniband_symbol_error_total{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@ib-degraded.window@@]
          ) > @@ib-degraded.errors@@
          or increase(
          node_infiniband_port_errors_received_total{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@ib-degraded.window@@]
          ) > @@ib-degraded.errors@@
          or node_infiniband_rate_bytes_per_second{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} > 0 < (
          node_infiniband_rate_bytes_per_second{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} offset @@ib-degraded.baseline@@
          or node_infiniband_rate_bytes_per_second{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} offset @@ib-degraded.window@@
          )
          )
          or (
          increase(
          node_infiniband_symbol_error_total{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@ib-degraded.window@@]
          ) > @@ib-degraded.errors@@
          or increase(
          node_infiniband_port_errors_received_total{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@ib-degraded.window@@]
          ) > @@ib-degraded.errors@@
          or node_infiniband_rate_bytes_per_second{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} > 0 < (
          node_infiniband_rate_bytes_per_second{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} offset @@ib-degraded.baseline@@
          or node_infiniband_rate_bytes_per_second{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} offset @@ib-degraded.window@@
          )
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          and on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}
          )
          )
          unless on (node) vector(1), "fault", "ib-degraded", "", ""
          )
          or vector(time())
        labels:
          check: ib-degraded
      - alert: IbDegraded
        expr: |-
          max by (fault, node, device, port) (gpu_remediator:check{fault="ib-degraded", job=""@@and recorded@@})
        labels:
          fault: ib-degraded
          severity: critical
        for: 5m
        annotations:
          summary: An InfiniBand link has errors or a lower rate{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}{{ with $labels.port }}, port {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#ib-degraded'
        tunedBy: ib-degraded
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          max by (node, source) (
          label_replace(
          label_join(
          (
          label_replace(
          node_edac_uncorrectable_errors_total{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} > min_over_time(
          node_edac_uncorrectable_errors_total{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@host-memory-failed.window@@]
          ), "source", "counter", "", ""
          )
          )
          or (
          label_replace(
          node_edac_uncorrectable_errors_total{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} > min_over_time(
          node_edac_uncorrectable_errors_total{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@host-memory-failed.window@@]
          ), "source", "counter", "", ""
          )
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          and on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}
          )
          )
          unless on (node) vector(1), "fault", "host-memory-failed", "", ""
          )
          or vector(time())
        labels:
          check: host-memory-failed
      - alert: HostMemoryFailed
        expr: |-
          max by (fault, node) (
          last_over_time(gpu_remediator:check{fault="host-memory-failed", job=""@@and recorded@@}[@@eventHold@@])
          )
        labels:
          fault: host-memory-failed
          severity: critical
        annotations:
          summary: New uncorrectable error in host memory{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#host-memory-failed'
        tunedBy: host-memory-failed
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          max by (node) (
          label_replace(
          label_join(
          (
          increase(
          node_edac_correctable_errors_total{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@host-memory-errors.window@@]
          ) > @@host-memory-errors.errors@@
          )
          or (
          increase(
          node_edac_correctable_errors_total{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@host-memory-errors.window@@]
          ) > @@host-memory-errors.errors@@
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          and on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}
          )
          )
          unless on (node) vector(1), "fault", "host-memory-errors", "", ""
          )
          or vector(time())
        labels:
          check: host-memory-errors
      - alert: HostMemoryErrors
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="host-memory-errors", job=""@@and recorded@@})
        labels:
          fault: host-memory-errors
          severity: critical
        annotations:
          summary: Correctable errors in host memory are spiking{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#host-memory-errors'
        tunedBy: host-memory-errors
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          max by (node, device) (
          label_replace(
          label_join(
          (
          node_nvme_info{state="dead", node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )
          or (node_nvme_info{state="dead", node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}) * on (instance) group_left (nodename) topk by (instance) (
          1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )
          ), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          and on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}
          )
          )
          unless on (node) vector(1), "fault", "disk-failed", "", ""
          )
          or vector(time())
        labels:
          check: disk-failed
      - alert: DiskFailed
        expr: |-
          max by (fault, node, device) (gpu_remediator:check{fault="disk-failed", job=""@@and recorded@@})
        labels:
          fault: disk-failed
          severity: critical
        for: 2m
        annotations:
          summary: An NVMe disk has failed{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#disk-failed'
        tunedBy: disk-failed
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          max by (node, source) (
          label_replace(
          label_join(
          (
          label_replace(
          node_filesystem_readonly{mountpoint=~@@disk-read-only.mountpoints@@, fstype=~"ext4|xfs|btrfs", node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 1
          and min_over_time(
          node_filesystem_readonly{mountpoint=~@@disk-read-only.mountpoints@@, fstype=~"ext4|xfs|btrfs", node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@disk-read-only.window@@]
          ) == 0, "source", "gauge", "", ""
          )
          )
          or (
          label_replace(
          node_filesystem_readonly{mountpoint=~@@disk-read-only.mountpoints@@, fstype=~"ext4|xfs|btrfs", node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@} == 1
          and min_over_time(
          node_filesystem_readonly{mountpoint=~@@disk-read-only.mountpoints@@, fstype=~"ext4|xfs|btrfs", node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@disk-read-only.window@@]
          ) == 0, "source", "gauge", "", ""
          )
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          and on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}
          )
          )
          unless on (node) vector(1), "fault", "disk-read-only", "", ""
          )
          or vector(time())
        labels:
          check: disk-read-only
      - alert: DiskReadOnly
        expr: |-
          max by (fault, node) (
          last_over_time(gpu_remediator:check{fault="disk-read-only", job=""@@and recorded@@}[@@eventHold@@])
          )
        labels:
          fault: disk-read-only
          severity: critical
        annotations:
          summary: A system disk has turned read-only{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#disk-read-only'
        tunedBy: disk-read-only
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          max by (node, device) (
          label_replace(
          label_join(
          (
          increase(
          node_network_receive_errs_total{device=~@@nic-faulty.devices@@, node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@nic-faulty.window@@]
          ) > @@nic-faulty.errors@@
          or floor(
          increase(
          node_network_carrier_down_changes_total{device=~@@nic-faulty.devices@@, node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@nic-faulty.window@@]
          )
          ) >= @@nic-faulty.times@@
          )
          or (
          increase(
          node_network_receive_errs_total{device=~@@nic-faulty.devices@@, node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@nic-faulty.window@@]
          ) > @@nic-faulty.errors@@
          or floor(
          increase(
          node_network_carrier_down_changes_total{device=~@@nic-faulty.devices@@, node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[@@nic-faulty.window@@]
          )
          ) >= @@nic-faulty.times@@
          ) * on (instance) group_left (nodename) topk by (instance) (1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          and on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}
          )
          )
          unless on (node) vector(1), "fault", "nic-faulty", "", ""
          )
          or vector(time())
        labels:
          check: nic-faulty
      - alert: NicFaulty
        expr: |-
          max by (fault, node, device) (gpu_remediator:check{fault="nic-faulty", job=""@@and recorded@@})
        labels:
          fault: nic-faulty
          severity: critical
        for: 2m
        annotations:
          summary: A network interface has errors or loses its carrier{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#nic-faulty'
        tunedBy: nic-faulty
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          (
          max by (node) (
          label_replace(
          label_join(
          (
          ipmi_sensor_state{type="Power Supply", node!="", @@bmc jobs@@, namespace=~"@@bmc namespaces@@|", kubernetes_namespace=~"@@bmc namespaces@@|"@@and raw@@} == 2
          )
          or (ipmi_sensor_state{type="Power Supply", node="", @@bmc jobs@@, namespace=~"@@bmc namespaces@@|", kubernetes_namespace=~"@@bmc namespaces@@|"@@and raw@@} == 2) * on (instance) group_left (nodename) topk by (instance) (
          1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )
          ), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          and on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}
          )
          )
          unless on (node) vector(1), "fault", "psu-failed", "", ""
          )
          or vector(time())
        labels:
          check: psu-failed
      - alert: PsuFailed
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="psu-failed", job=""@@and recorded@@})
        labels:
          fault: psu-failed
          severity: critical
        for: 2m
        annotations:
          summary: The BMC reports a failed power supply{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#psu-failed'
        tunedBy: psu-failed
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, gpu, uuid) (
          label_replace(
          label_join(
          label_replace(
          label_join(
          (
          (label_replace(label_replace(label_replace(label_replace(label_join(bottomk by (modelName, exported_namespace, exported_pod, namespace, pod) (1, ((DCGM_FI_DEV_SM_CLOCK{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} or DCGM_FI_DEV_SM_CLOCK_HERTZ{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} / 1e6) or on (namespace) (DCGM_FI_DEV_SM_CLOCK{namespace!~"@@dcgm namespaces@@|"@@and raw@@} or DCGM_FI_DEV_SM_CLOCK_HERTZ{namespace!~"@@dcgm namespaces@@|"@@and raw@@} / 1e6) and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@})), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"), "namespace", "$1", "any_pod", "/*([^/]+)/.*"), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"), "workload", "", "workload", ".*dcgm-exporter.*") unless on (workload) vector(1)) < on (modelName, namespace, workload) group_left () @@gpu-slow.ofPeers@@ * (
          avg by (modelName, namespace, workload) (
          (
          label_replace(
          label_replace(
          label_replace(
          label_replace(
          label_join(
          quantile by (modelName, exported_namespace, exported_pod, namespace, pod) (
          0.5, (
          (
          DCGM_FI_DEV_SM_CLOCK{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} < 1e4
          or DCGM_FI_DEV_SM_CLOCK_HERTZ{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} / 1e6 < 1e4
          )
          or on (namespace) (
          DCGM_FI_DEV_SM_CLOCK{namespace!~"@@dcgm namespaces@@|"@@and raw@@} < 1e4
          or DCGM_FI_DEV_SM_CLOCK_HERTZ{namespace!~"@@dcgm namespaces@@|"@@and raw@@} / 1e6 < 1e4
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          ), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
          ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
          ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
          ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"
          ), "workload", "", "workload", ".*dcgm-exporter.*"
          )
          unless on (workload) vector(1)
          )
          )
          )
          or ((DCGM_FI_DEV_SM_CLOCK{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} or DCGM_FI_DEV_SM_CLOCK_HERTZ{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} / 1e6) or on (namespace) (DCGM_FI_DEV_SM_CLOCK{namespace!~"@@dcgm namespaces@@|"@@and raw@@} or DCGM_FI_DEV_SM_CLOCK_HERTZ{namespace!~"@@dcgm namespaces@@|"@@and raw@@} / 1e6) and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}) < on (UUID) group_left () @@gpu-slow.ofBaseline@@ * max by (UUID) (
          (
          (
          DCGM_FI_DEV_SM_CLOCK{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} offset @@gpu-slow.baseline@@ < 1e4
          or DCGM_FI_DEV_SM_CLOCK_HERTZ{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} offset @@gpu-slow.baseline@@ / 1e6 < 1e4
          )
          or on (namespace) (
          DCGM_FI_DEV_SM_CLOCK{namespace!~"@@dcgm namespaces@@|"@@and raw@@} offset @@gpu-slow.baseline@@ < 1e4
          or DCGM_FI_DEV_SM_CLOCK_HERTZ{namespace!~"@@dcgm namespaces@@|"@@and raw@@} offset @@gpu-slow.baseline@@ / 1e6 < 1e4
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} offset @@gpu-slow.baseline@@
          )
          )
          )
          and on (instance, UUID) (
          (
          (
          DCGM_FI_DEV_GPU_UTIL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 90 <= 100
          or DCGM_FI_DEV_GPU_UTIL_RATIO{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} * 100 <= 100 > 90 <= 100
          or DCGM_FI_DEV_GPU_UTIL_RATIO{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 1 > 90 <= 100
          )
          or on (namespace) (
          DCGM_FI_DEV_GPU_UTIL{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 90 <= 100
          or DCGM_FI_DEV_GPU_UTIL_RATIO{namespace!~"@@dcgm namespaces@@|"@@and raw@@} * 100 <= 100 > 90 <= 100
          or DCGM_FI_DEV_GPU_UTIL_RATIO{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 1 > 90 <= 100
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
          )
          )
          )
          unless on (node) vector(1), "fault", "gpu-slow", "", ""
          )
          or vector(time())
        labels:
          check: gpu-slow
      - alert: GpuSlow
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-slow", job=""@@and recorded@@})
        labels:
          fault: gpu-slow
          severity: critical
        for: 15m
        annotations:
          summary: A busy GPU runs slower than its peers or than it used to{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#gpu-slow'
        tunedBy: gpu-slow
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, namespace, workload) (
          (
          max by (node, namespace, workload) (
          label_replace(
          label_join(
          (
          label_replace(
          label_replace(
          label_replace(
          label_replace(
          label_join(
          max by (
          node, Hostname, hostname, exported_namespace, exported_pod, namespace, pod
          ) (@@stepTimeMetric@@@@only raw@@), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
          ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
          ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
          ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"
          ), "workload", "", "workload", ".*dcgm-exporter.*"
          )
          unless on (workload) vector(1)
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          and on (node, namespace, workload) max by (node, namespace, workload) (
          label_replace(
          label_join(
          (
          label_replace(
          label_replace(
          label_replace(
          label_replace(
          label_join(
          group by (node, Hostname, hostname, exported_namespace, exported_pod, namespace, pod) (
          (
          (
          DCGM_FI_DEV_FB_USED{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_DEV_FB_USED_BYTES{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} / 1048576
          )
          or on (namespace) (
          DCGM_FI_DEV_FB_USED{namespace!~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_DEV_FB_USED_BYTES{namespace!~"@@dcgm namespaces@@|"@@and raw@@} / 1048576
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          ), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
          ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
          ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
          ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"
          ), "workload", "", "workload", ".*dcgm-exporter.*"
          )
          unless on (workload) vector(1)
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          ) / on (namespace, workload) group_left () quantile by (namespace, workload) (0.5, max by (node, namespace, workload) (
          label_replace(
          label_join(
          (
          label_replace(
          label_replace(
          label_replace(
          label_replace(
          label_join(
          max by (
          node, Hostname, hostname, exported_namespace, exported_pod, namespace, pod
          ) (@@stepTimeMetric@@@@only raw@@ > 0), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
          ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
          ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
          ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"
          ), "workload", "", "workload", ".*dcgm-exporter.*"
          )
          unless on (workload) vector(1)
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )) > @@straggler.factor@@
          )
          )
          unless on (node) vector(1), "fault", "straggler", "", ""
          )
          or vector(time())
        labels:
          check: straggler
      - alert: Straggler
        expr: |-
          max by (fault, node, namespace, workload) (gpu_remediator:check{fault="straggler", job=""@@and recorded@@})
        labels:
          fault: straggler
          severity: critical
        for: 10m
        annotations:
          summary: A node's steps take longer than its job's{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#straggler'
        tunedBy: straggler
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          max by (namespace, workload) (
          topk(
          100, max by (namespace, workload) (
          label_replace(
          label_replace(
          (
          label_replace(
          label_replace(
          label_replace(
          label_replace(
          label_join(
          max by (node, Hostname, hostname, exported_namespace, exported_pod, namespace, pod) (
          increase(
          @@ncclTimeoutMetric@@@@only raw@@[@@job-stalled.window@@]
          ) > 0
          ), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
          ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
          ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
          ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"
          ), "workload", "", "workload", ".*dcgm-exporter.*"
          )
          unless on (workload) vector(1)
          ), "namespace", "$1", "namespace", "(?s)(.{63}).+"
          ), "workload", "$1", "workload", "(?s)(.{253}).+"
          )
          )
          )
          ), "fault", "job-stalled", "", ""
          )
          or vector(time())
        labels:
          check: job-stalled
      - alert: JobStalled
        expr: |-
          max by (fault, namespace, workload) (gpu_remediator:check{fault="job-stalled", job=""@@and recorded@@})
        labels:
          fault: job-stalled
          severity: warning
        annotations:
          summary: A job's NCCL watchdog timed out{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#job-stalled'
        tunedBy: job-stalled
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, namespace, workload) (
          (
          (
          gpu_remediator:check{fault="straggler", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:check{fault="straggler", job=""@@and recorded@@}) < on (check) group_left () max by (check) (
          timestamp(gpu_remediator:check{fault="", job=""@@and recorded@@})
          )
          )
          or (
          max by (node, namespace, workload) (
          label_replace(
          label_join(
          (
          label_replace(
          label_replace(
          label_replace(
          label_replace(
          label_join(
          max by (
          node, Hostname, hostname, exported_namespace, exported_pod, namespace, pod
          ) (@@ncclTimeoutMetric@@@@only raw@@), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
          ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
          ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
          ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"
          ), "workload", "", "workload", ".*dcgm-exporter.*"
          )
          unless on (workload) vector(1)
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          and on (node, namespace, workload) max by (node, namespace, workload) (
          label_replace(
          label_join(
          (
          label_replace(
          label_replace(
          label_replace(
          label_replace(
          label_join(
          group by (node, Hostname, hostname, exported_namespace, exported_pod, namespace, pod) (
          (
          (
          DCGM_FI_DEV_FB_USED{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_DEV_FB_USED_BYTES{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} / 1048576
          )
          or on (namespace) (
          DCGM_FI_DEV_FB_USED{namespace!~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_DEV_FB_USED_BYTES{namespace!~"@@dcgm namespaces@@|"@@and raw@@} / 1048576
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          ), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
          ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
          ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
          ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"
          ), "workload", "", "workload", ".*dcgm-exporter.*"
          )
          unless on (workload) vector(1)
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          )
          and on (namespace, workload) (
          gpu_remediator:check{fault="job-stalled", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault="job-stalled", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          )
          and on (node) (
          (
          gpu_remediator:clock_events{proof="", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:clock_events{proof="", job=""@@and recorded@@}) < scalar(
          max(timestamp(gpu_remediator:clock_events{proof!="", job=""@@and recorded@@}))
          )
          )
          or (
          gpu_remediator:check{fault=~"gpu-hot|gpu-thermal-slowdown|gpu-power-brake|gpu-hw-slowdown", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault=~"gpu-hot|gpu-thermal-slowdown|gpu-power-brake|gpu-hw-slowdown", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          or (
          gpu_remediator:node_info{job=""@@and recorded@@}
          and on (rack) (
          gpu_remediator:check{fault="rack-hot", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:check{fault="rack-hot", job=""@@and recorded@@}) < on (check) group_left () max by (check) (
          timestamp(gpu_remediator:check{fault="", job=""@@and recorded@@})
          )
          )
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "straggler-hot", "", ""
          )
          or vector(time())
          and on () gpu_remediator:clock_events{proof!="", job=""@@and recorded@@}
          and on () count(
          group by (check) (
          gpu_remediator:check{check=~"gpu-hot|gpu-hw-slowdown|gpu-power-brake|gpu-thermal-slowdown|job-stalled|rack-hot|straggler", fault="", job=""@@and recorded@@}
          )
          ) == 7
        labels:
          check: straggler-hot
      - alert: StragglerHot
        expr: |-
          max by (fault, node, namespace, workload) (
          gpu_remediator:check{fault="straggler-hot", job=""@@and recorded@@}
          )
        labels:
          fault: straggler-hot
          severity: critical
        for: 2m
        annotations:
          summary: Heat on this node holds its job back{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#straggler-hot'
        tunedBy: straggler-hot
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node, namespace, workload) (
          (
          (
          gpu_remediator:check{fault="straggler", job=""@@and recorded@@}
          unless timestamp(gpu_remediator:check{fault="straggler", job=""@@and recorded@@}) < on (check) group_left () max by (check) (
          timestamp(gpu_remediator:check{fault="", job=""@@and recorded@@})
          )
          )
          or (
          max by (node, namespace, workload) (
          label_replace(
          label_join(
          (
          label_replace(
          label_replace(
          label_replace(
          label_replace(
          label_join(
          max by (
          node, Hostname, hostname, exported_namespace, exported_pod, namespace, pod
          ) (@@ncclTimeoutMetric@@@@only raw@@), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
          ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
          ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
          ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"
          ), "workload", "", "workload", ".*dcgm-exporter.*"
          )
          unless on (workload) vector(1)
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          and on (node, namespace, workload) max by (node, namespace, workload) (
          label_replace(
          label_join(
          (
          label_replace(
          label_replace(
          label_replace(
          label_replace(
          label_join(
          group by (node, Hostname, hostname, exported_namespace, exported_pod, namespace, pod) (
          (
          (
          DCGM_FI_DEV_FB_USED{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_DEV_FB_USED_BYTES{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} / 1048576
          )
          or on (namespace) (
          DCGM_FI_DEV_FB_USED{namespace!~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_DEV_FB_USED_BYTES{namespace!~"@@dcgm namespaces@@|"@@and raw@@} / 1048576
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          ), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
          ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
          ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
          ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"
          ), "workload", "", "workload", ".*dcgm-exporter.*"
          )
          unless on (workload) vector(1)
          ), "any_node", ";", "node", "Hostname", "hostname"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          )
          and on (namespace, workload) (
          gpu_remediator:check{fault="job-stalled", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault="job-stalled", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          )
          and on (node) (
          gpu_remediator:check{fault=~"nvlink-degraded|nvlink-down|fabric-degraded|fabric-down|pcie-replays|pcie-degraded|ib-degraded|ib-flapping|ib-downtime|ib-port-down|nic-faulty", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault=~"nvlink-degraded|nvlink-down|fabric-degraded|fabric-down|pcie-replays|pcie-degraded|ib-degraded|ib-flapping|ib-downtime|ib-port-down|nic-faulty", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          unless on (namespace, workload) (
          gpu_remediator:check{fault="straggler-hot", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault="straggler-hot", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          )
          )
          unless on (node) vector(1), "fault", "straggler-link", "", ""
          )
          or vector(time())
          and on () count(
          group by (check) (
          gpu_remediator:check{check=~"fabric-degraded|fabric-down|ib-degraded|ib-downtime|ib-flapping|ib-port-down|job-stalled|nic-faulty|nvlink-degraded|nvlink-down|pcie-degraded|pcie-replays|straggler|straggler-hot", fault="", job=""@@and recorded@@}
          )
          ) == 14
        labels:
          check: straggler-link
      - alert: StragglerLink
        expr: |-
          max by (fault, node, namespace, workload) (
          gpu_remediator:check{fault="straggler-link", job=""@@and recorded@@}
          )
        labels:
          fault: straggler-link
          severity: critical
        for: 2m
        annotations:
          summary: A link on this node holds its job back{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#straggler-link'
        tunedBy: straggler-link
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          max by (namespace, workload) (
          avg by (namespace, workload) (
          (
          label_replace(
          label_replace(
          label_replace(
          label_replace(
          label_join(
          avg by (exported_namespace, exported_pod, namespace, pod) (
          (
          (
          DCGM_FI_PROF_DRAM_ACTIVE{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_PROF_DRAM_UTIL_RATIO{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or on (namespace) (
          DCGM_FI_PROF_DRAM_ACTIVE{namespace!~"@@dcgm namespaces@@|"@@and raw@@}
          or DCGM_FI_PROF_DRAM_UTIL_RATIO{namespace!~"@@dcgm namespaces@@|"@@and raw@@}
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          and on (UUID) (
          (
          (
          DCGM_FI_PROF_SM_ACTIVE{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} < @@job-underuses-gpus.smActivity@@
          or DCGM_FI_PROF_SM_UTIL_RATIO{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} < @@job-underuses-gpus.smActivity@@
          )
          or on (namespace) (
          DCGM_FI_PROF_SM_ACTIVE{namespace!~"@@dcgm namespaces@@|"@@and raw@@} < @@job-underuses-gpus.smActivity@@
          or DCGM_FI_PROF_SM_UTIL_RATIO{namespace!~"@@dcgm namespaces@@|"@@and raw@@} < @@job-underuses-gpus.smActivity@@
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          or (
          (
          DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} < @@job-underuses-gpus.tensorActivity@@
          or DCGM_FI_PROF_TENSOR_UTIL_RATIO{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} < @@job-underuses-gpus.tensorActivity@@
          )
          or on (namespace) (
          DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{namespace!~"@@dcgm namespaces@@|"@@and raw@@} < @@job-underuses-gpus.tensorActivity@@
          or DCGM_FI_PROF_TENSOR_UTIL_RATIO{namespace!~"@@dcgm namespaces@@|"@@and raw@@} < @@job-underuses-gpus.tensorActivity@@
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          )
          and on (UUID) (
          (
          (
          DCGM_FI_DEV_GPU_UTIL{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > @@job-underuses-gpus.util@@ <= 100
          or DCGM_FI_DEV_GPU_UTIL_RATIO{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} * 100 <= 100 > @@job-underuses-gpus.util@@ <= 100
          or DCGM_FI_DEV_GPU_UTIL_RATIO{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} > 1 > @@job-underuses-gpus.util@@ <= 100
          )
          or on (namespace) (
          DCGM_FI_DEV_GPU_UTIL{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > @@job-underuses-gpus.util@@ <= 100
          or DCGM_FI_DEV_GPU_UTIL_RATIO{namespace!~"@@dcgm namespaces@@|"@@and raw@@} * 100 <= 100 > @@job-underuses-gpus.util@@ <= 100
          or DCGM_FI_DEV_GPU_UTIL_RATIO{namespace!~"@@dcgm namespaces@@|"@@and raw@@} > 1 > @@job-underuses-gpus.util@@ <= 100
          )
          and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}
          )
          )
          ), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
          ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
          ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
          ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"
          ), "workload", "", "workload", ".*dcgm-exporter.*"
          )
          unless on (workload) vector(1)
          )
          ) <= 1
          ), "fault", "job-underuses-gpus", "", ""
          )
          or vector(time())
        labels:
          check: job-underuses-gpus
      - alert: JobUnderusesGpus
        expr: |-
          max by (fault, namespace, workload) (
          gpu_remediator:check{fault="job-underuses-gpus", job=""@@and recorded@@}
          )
        labels:
          fault: job-underuses-gpus
          severity: warning
        annotations:
          summary: A job keeps its GPUs busy but does little on them{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#job-underuses-gpus'
        tunedBy: job-underuses-gpus
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          max by (namespace, workload) (
          (
          gpu_remediator:check{fault="job-underuses-gpus", job=""@@and recorded@@} < @@job-starved.dramActivity@@
          unless timestamp(
          gpu_remediator:check{fault="job-underuses-gpus", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          ), "fault", "job-starved", "", ""
          )
          or vector(time())
          and on () count(
          group by (check) (gpu_remediator:check{check="job-underuses-gpus", fault="", job=""@@and recorded@@})
          ) == 1
        labels:
          check: job-starved
      - alert: JobStarved
        expr: |-
          max by (fault, namespace, workload) (gpu_remediator:check{fault="job-starved", job=""@@and recorded@@})
        labels:
          fault: job-starved
          severity: warning
        for: 30m
        annotations:
          summary: A job's GPUs are waiting for work{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#job-starved'
        tunedBy: job-starved
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          max by (namespace, workload) (
          (
          gpu_remediator:check{fault="job-underuses-gpus", job=""@@and recorded@@} >= @@job-memory-bound.dramActivity@@
          unless timestamp(
          gpu_remediator:check{fault="job-underuses-gpus", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          ), "fault", "job-memory-bound", "", ""
          )
          or vector(time())
          and on () count(
          group by (check) (gpu_remediator:check{check="job-underuses-gpus", fault="", job=""@@and recorded@@})
          ) == 1
        labels:
          check: job-memory-bound
      - alert: JobMemoryBound
        expr: |-
          max by (fault, namespace, workload) (
          gpu_remediator:check{fault="job-memory-bound", job=""@@and recorded@@}
          )
        labels:
          fault: job-memory-bound
          severity: warning
        for: 30m
        annotations:
          summary: A job is bound by GPU memory bandwidth{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#job-memory-bound'
        tunedBy: job-memory-bound
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node) (
          max by (node) (
          kube_node_status_condition{condition="Ready", status="true", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@} == 0
          )
          and on (node) gpu_remediator:gpus_expected{job=""@@and recorded@@}
          and on (node) (
          last_over_time(
          gpu_remediator:check{@@critical faults@@, job=""@@and recorded@@}[@@node-not-ready.window@@]
          )
          or last_over_time(
          gpu_remediator:check{fault=~"host-memory-errors|nic-faulty|psu-failed", job=""@@and recorded@@}[@@node-not-ready.window@@]
          )
          or max by (node) (
          label_replace(
          label_join(
          (
          ipmi_chassis_power_state{node!="", @@bmc jobs@@, namespace=~"@@bmc namespaces@@|", kubernetes_namespace=~"@@bmc namespaces@@|"@@and raw@@} == 0
          )
          or (ipmi_chassis_power_state{node="", @@bmc jobs@@, namespace=~"@@bmc namespaces@@|", kubernetes_namespace=~"@@bmc namespaces@@|"@@and raw@@} == 0) * on (instance) group_left (nodename) topk by (instance) (
          1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )
          ), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "node-not-ready", "", ""
          )
          or vector(time())
        labels:
          check: node-not-ready
      - alert: NodeNotReady
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="node-not-ready", job=""@@and recorded@@})
        labels:
          fault: node-not-ready
          severity: critical
        for: 5m
        annotations:
          summary: A node is NotReady, and its hardware explains why{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#node-not-ready'
        tunedBy: node-not-ready
      - record: gpu_remediator:check
        expr: |-
          label_replace(
          (
          max by (node) (
          max by (node) (
          kube_node_status_condition{condition="Ready", status="true", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@} == 0
          )
          and on (node) (
          gpu_remediator:node_info{job=""@@and recorded@@}
          and on (rack) count by (rack) (
          gpu_remediator:node_info{job=""@@and recorded@@}
          and on (node) max by (node) (
          kube_node_status_condition{condition="Ready", status="true", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@} == 0
          )
          ) - 1 <= @@node-gone.othersDown@@ * (count by (rack) (gpu_remediator:node_info{job=""@@and recorded@@}) - 1)
          )
          and on () count(
          gpu_remediator:node_info{job=""@@and recorded@@}
          and on (node) max by (node) (
          kube_node_status_condition{condition="Ready", status="true", @@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@} == 0
          )
          ) - 1 <= @@node-gone.othersDown@@ * (count(gpu_remediator:node_info{job=""@@and recorded@@}) - 1)
          and on () gpu_remediator:gpus_reporting{job=""@@and recorded@@}
          unless on (node) (
          gpu_remediator:gpus_reporting{job=""@@and recorded@@}
          or gpu_remediator_agent_up{@@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}
          or max by (node) (
          label_replace(
          label_join(
          (
          node_boot_time_seconds{node!="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )
          or (node_boot_time_seconds{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}) * on (instance) group_left (nodename) topk by (instance) (
          1, group by (instance, nodename) (
          node_uname_info{node="", @@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}
          )
          ), "any_node", ";", "node", "nodename"
          ), "node", "$1", "any_node", ";*([^;]+).*"
          )
          )
          or (
          gpu_remediator:check{fault="node-not-ready", job=""@@and recorded@@}
          unless timestamp(
          gpu_remediator:check{fault="node-not-ready", job=""@@and recorded@@}
          ) < on (check) group_left () max by (check) (timestamp(
          gpu_remediator:check{fault="", job=""@@and recorded@@}
          ))
          )
          )
          )
          )
          unless on (node) vector(1), "fault", "node-gone", "", ""
          )
          or vector(time())
          and on () count(
          group by (check) (gpu_remediator:check{check="node-not-ready", fault="", job=""@@and recorded@@})
          ) == 1
        labels:
          check: node-gone
      - alert: NodeGone
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="node-gone", job=""@@and recorded@@})
        labels:
          fault: node-gone
          severity: critical
        for: 10m
        annotations:
          summary: A node has vanished while its peers are well{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: '@@runbookUrl@@#node-gone'
        tunedBy: node-gone
  - name: gpu-remediator-service
    rules:
      - alert: GpuRemediatorDown
        expr: |-
          absent(gpu_remediator_leader{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of the remediator leads, or Prometheus does not scrape it
          runbook_url: '@@runbookUrl@@#gpuremediatordown'
      - alert: GpuRemediatorCannotAct
        expr: |-
          max by (cause) (gpu_remediator_cannot_act{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'The remediator cannot act: {{ $labels.cause }}'
          runbook_url: '@@runbookUrl@@#gpuremediatorcannotact'
      - alert: GpuRemediatorUnreadableRecord
        expr: |-
          max by (kind, name) (gpu_remediator_unreadable{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@})
        labels:
          severity: critical
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.name }} holds something that the remediator cannot read
          runbook_url: '@@runbookUrl@@#gpuremediatorunreadablerecord'
      - alert: GpuRemediatorNodeLeftCordoned
        expr: |-
          max by (repair_node) (gpu_remediator_left_cordoned{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@})
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.repair_node }} is still cordoned, and no repair will return it'
          runbook_url: '@@runbookUrl@@#gpuremediatornodeleftcordoned'
      - alert: GpuRemediatorNoHeartbeat
        expr: |-
          time() - max(max_over_time(gpu_remediator_heartbeat_timestamp_seconds{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}[15m])) > 900 and max(gpu_remediator_leader{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Alerts no longer reach the remediator through Alertmanager
          runbook_url: '@@runbookUrl@@#gpuremediatornoheartbeat'
      - alert: GpuRemediatorEvidenceUnavailable
        expr: |-
          min(gpu_remediator_evidence_available{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The remediator gets no usable answer from Prometheus, so no repair starts or ends
          runbook_url: '@@runbookUrl@@#gpuremediatorevidenceunavailable'
      - alert: GpuRemediatorBlindNodes
        expr: |-
          max(gpu_remediator_blind_nodes{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}) and max(gpu_remediator_node_blind_seconds{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}) > 900
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} managed nodes have no GPU readings, so their faults go unseen'
          runbook_url: '@@runbookUrl@@#gpuremediatorblindnodes'
      - alert: GpuRemediatorExporterIgnored
        expr: |-
          label_replace(group by (job) (((DCGM_FI_DEV_FB_USED{gpu="0", job=~".*"@@and raw@@} or DCGM_FI_DEV_FB_USED_BYTES{gpu="0", job=~".*"@@and raw@@} / 1048576) unless on (UUID) ((last_over_time(DCGM_FI_DEV_FB_USED{gpu="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[2m]) or last_over_time(DCGM_FI_DEV_FB_USED_BYTES{gpu="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[2m]) / 1048576) or on (namespace) (last_over_time(DCGM_FI_DEV_FB_USED{gpu="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@}[2m]) or last_over_time(DCGM_FI_DEV_FB_USED_BYTES{gpu="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@}[2m]) / 1048576) and on (job, instance) last_over_time(up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[2m]))) or ((DCGM_FI_DEV_GPU_TEMP{gpu="0", job=~".*"@@and raw@@} or DCGM_FI_DEV_GPU_TEMP_CELSIUS{gpu="0", job=~".*"@@and raw@@}) unless on (UUID) ((last_over_time(DCGM_FI_DEV_GPU_TEMP{gpu="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[2m]) or last_over_time(DCGM_FI_DEV_GPU_TEMP_CELSIUS{gpu="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[2m])) or on (namespace) (last_over_time(DCGM_FI_DEV_GPU_TEMP{gpu="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@}[2m]) or last_over_time(DCGM_FI_DEV_GPU_TEMP_CELSIUS{gpu="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@}[2m])) and on (job, instance) last_over_time(up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}[2m])))), "exporter", "dcgm", "", "") or label_replace(group by (job) (gpu_remediator_agent_up{job=~".*"@@and raw@@} unless on () last_over_time(gpu_remediator_agent_up{@@agent jobs@@, namespace=~"@@agent namespaces@@|", kubernetes_namespace=~"@@agent namespaces@@|"@@and raw@@}[2m])), "exporter", "agent", "", "") or label_replace(group by (job) (node_boot_time_seconds{job=~".*"@@and raw@@} unless on () last_over_time(node_boot_time_seconds{@@nodeExporter jobs@@, namespace=~"@@nodeExporter namespaces@@|", kubernetes_namespace=~"@@nodeExporter namespaces@@|"@@and raw@@}[2m])), "exporter", "nodeExporter", "", "") or label_replace(group by (job) (kube_node_created{job=~".*"@@and raw@@} unless on () last_over_time(kube_node_created{@@kubeStateMetrics jobs@@, namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@}[2m])), "exporter", "kubeStateMetrics", "", "") or label_replace(group by (job) (ipmi_chassis_power_state{job=~".*"@@and raw@@} unless on () last_over_time(ipmi_chassis_power_state{@@bmc jobs@@, namespace=~"@@bmc namespaces@@|", kubernetes_namespace=~"@@bmc namespaces@@|"@@and raw@@}[2m])), "exporter", "bmc", "", "") or label_replace(group by (job) (gpu_remediator_leader{job=~".*"@@and service@@} unless on () last_over_time(gpu_remediator_leader{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}[2m])), "exporter", "controller", "", "")
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.exporter }} series of the job {{ $labels.job }} are not believed, so their faults go unseen
          runbook_url: '@@runbookUrl@@#gpuremediatorexporterignored'
      - alert: GpuRemediatorRulesFailing
        expr: |-
          group( (count(group by (check) (gpu_remediator:check{fault="", job=""@@and recorded@@} > time() - 150)) or vector(0)) < 58 or group(gpu_remediator:gpus_expected{job=""@@and recorded@@}) unless group(gpu_remediator:gpus_reporting{job=""@@and recorded@@}) and group(max by (node) (label_replace(label_join(((DCGM_FI_DEV_FB_USED{gpu="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} < 2147483632 or DCGM_FI_DEV_FB_USED_BYTES{gpu="0", @@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@} / 1048576 < 2147483632) or on (namespace) (DCGM_FI_DEV_FB_USED{gpu="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@} < 2147483632 or DCGM_FI_DEV_FB_USED_BYTES{gpu="0", namespace!~"@@dcgm namespaces@@|"@@and raw@@} / 1048576 < 2147483632) and on (job, instance) up{@@dcgm jobs@@, namespace=~"@@dcgm namespaces@@|", kubernetes_namespace=~"@@dcgm namespaces@@|"@@and raw@@}), "any_node", ";", "node", "Hostname", "hostname"), "node", "$1", "any_node", ";*([^;]+).*")) unless on (node) vector(1)) or group(gpu_remediator:gpus_reporting{job=""@@and recorded@@}) unless group(gpu_remediator:gpus_expected{job=""@@and recorded@@}) or group(gpu_remediator:gpus_expected{job=""@@and recorded@@}) unless group(gpu_remediator:node_info{job=""@@and recorded@@}) or group(increase(prometheus_rule_evaluation_failures_total{rule_group=~".*;gpu-remediator.*", job=~".*", namespace=~"@@kubeStateMetrics namespaces@@|", kubernetes_namespace=~"@@kubeStateMetrics namespaces@@|"@@and raw@@}[2m]) > 0))
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: A rule of the remediator fails to evaluate, so its faults go unseen and their nodes do not return
          runbook_url: '@@runbookUrl@@#gpuremediatorrulesfailing'
      - alert: GpuRemediatorBreakerOpen
        expr: |-
          max by (scope, name, cause) (gpu_remediator_breaker_open{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}) > 0
        labels:
          severity: critical
        annotations:
          summary: The breaker is open for {{ $labels.scope }} {{ $labels.name }}; nothing new is cordoned or disrupted there
          runbook_url: '@@runbookUrl@@#gpuremediatorbreakeropen'
      - alert: GpuRemediatorNeedsAttention
        expr: |-
          max by (repair_node) (gpu_remediator_repair_overdue_seconds{urgent="true", @@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@})
        labels:
          severity: critical
        annotations:
          summary: The repair of {{ $labels.repair_node }} is stuck until a person acts
          runbook_url: '@@runbookUrl@@#gpuremediatorneedsattention'
      - alert: GpuRemediatorWorkStalled
        expr: |-
          max by (repair_node) (gpu_remediator_stalled_gpus{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: '{{ $value }} GPUs stand still until the repair of {{ $labels.repair_node }} is approved'
          runbook_url: '@@runbookUrl@@#gpuremediatorworkstalled'
      - alert: GpuRemediatorApprovalOverdue
        expr: |-
          max by (repair_node) (gpu_remediator_repair_overdue_seconds{urgent="false", phase="AwaitingApproval", @@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@})
        labels:
          severity: warning
        annotations:
          summary: Nobody has answered the request to repair {{ $labels.repair_node }}
          runbook_url: '@@runbookUrl@@#gpuremediatorapprovaloverdue'
      - alert: GpuRemediatorRepairOverdue
        expr: |-
          max by (repair_node, phase) (gpu_remediator_repair_overdue_seconds{urgent="false", phase!~"WaitingForIdle|AwaitingApproval", @@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@})
        labels:
          severity: warning
        annotations:
          summary: The repair of {{ $labels.repair_node }} has long been {{ $labels.phase }}
          runbook_url: '@@runbookUrl@@#gpuremediatorrepairoverdue'
      - alert: GpuRemediatorQueueStarved
        expr: |-
          max(gpu_remediator_repairs_held{by="limit", @@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}) > 0 and max(gpu_remediator_slots_waiting_on_people{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Faulty nodes stay in service while nodes that wait for a person use up the limit
          runbook_url: '@@runbookUrl@@#gpuremediatorqueuestarved'
      - alert: GpuRemediatorQueueBlocked
        expr: |-
          max(gpu_remediator_repairs_held{by="limit", @@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}) > 0
        for: 30m
        labels:
          severity: critical
        annotations:
          summary: Faulty nodes have long stayed in service because a limit is used up
          runbook_url: '@@runbookUrl@@#gpuremediatorqueueblocked'
      - alert: GpuRemediatorUpgradeFailsChecks
        expr: |-
          max by (repair_node) (gpu_remediator_check_stuck{cause="upgrade", @@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@})
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.repair_node }} fails its checks after a new driver or firmware, and the upgrade may still be spreading'
          runbook_url: '@@runbookUrl@@#gpuremediatorupgradefailschecks'
      - alert: GpuRemediatorChecksCannotRun
        expr: |-
          max by (repair_node) (gpu_remediator_check_stuck{cause="cannot-run", @@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@})
        labels:
          severity: warning
        annotations:
          summary: The burn-in of {{ $labels.repair_node }} cannot run, so the node stays cordoned
          runbook_url: '@@runbookUrl@@#gpuremediatorcheckscannotrun'
      - alert: GpuRemediatorAllGroupsSlow
        expr: |-
          sum(increase(gpu_remediator_checks_all_slow_total{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}[1d])) > 0
        labels:
          severity: warning
        annotations:
          summary: A group check found nearly every node slow, which points to the network's settings and not to a node
          runbook_url: '@@runbookUrl@@#gpuremediatorallgroupsslow'
      - alert: GpuRemediatorNotificationsFailing
        expr: |-
          sum by (receiver) (increase(gpu_remediator_notifications_total{result="failed", @@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}[10m])) > 0 unless sum by (receiver) (increase(gpu_remediator_notifications_total{result="sent", @@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The receiver {{ $labels.receiver }} gets no notifications
          runbook_url: '@@runbookUrl@@#gpuremediatornotificationsfailing'
      - alert: GpuRemediatorSettingMatchesNothing
        expr: |-
          max(gpu_remediator_unmatched_settings{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: A limit or a pool matches no node
          runbook_url: '@@runbookUrl@@#gpuremediatorsettingmatchesnothing'
      - alert: GpuRemediatorConfigRefused
        expr: |-
          min(gpu_remediator_config_valid{@@controller jobs@@, namespace=~"@@controller namespaces@@|", kubernetes_namespace=~"@@controller namespaces@@|"@@and service@@}) == 0
        labels:
          severity: warning
        annotations:
          summary: The remediator's config file is wrong; the last good one is in force, and a restart would fail
          runbook_url: '@@runbookUrl@@#gpuremediatorconfigrefused'
      - alert: GpuRemediatorHeartbeat
        expr: |-
          vector(1)
        labels:
          severity: none
          fault: remediator-heartbeat
          node: none
        annotations:
          summary: Always fires, to prove the route from Prometheus to the remediator
          runbook_url: '@@runbookUrl@@#gpuremediatorheartbeat'
