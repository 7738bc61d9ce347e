# Rendered by `remediator rules`. Tune it in the config file and render it again.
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
                          DCGM_FI_DEV_GPU_TEMP{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} < 2147483632
                          or DCGM_FI_DEV_GPU_TEMP_CELSIUS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} < 2147483632
                        )
                        or on (namespace) (
                          DCGM_FI_DEV_GPU_TEMP{namespace!~"gpu-operator|nvidia-gpu-operator|"} < 2147483632
                          or DCGM_FI_DEV_GPU_TEMP_CELSIUS{namespace!~"gpu-operator|nvidia-gpu-operator|"} < 2147483632
                        )
                        and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                      )
                      or (
                        (
                          DCGM_FI_DEV_FB_USED{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} < 2147483632
                          or DCGM_FI_DEV_FB_USED_BYTES{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} / 1048576 < 2147483632
                        )
                        or on (namespace) (
                          DCGM_FI_DEV_FB_USED{namespace!~"gpu-operator|nvidia-gpu-operator|"} < 2147483632
                          or DCGM_FI_DEV_FB_USED_BYTES{namespace!~"gpu-operator|nvidia-gpu-operator|"} / 1048576 < 2147483632
                        )
                        and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                      )
                    )
                  )
                ), "any_node", ";", "node", "Hostname", "hostname"
              ), "node", "$1", "any_node", ";*([^;]+).*"
            )
          )
          unless on (node) vector(1)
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
                                DCGM_FI_DEV_XID_ERRORS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 1 <= 999
                                or DCGM_FI_DEV_XID_ERROR{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 1 <= 999
                              )
                              or on (namespace) (
                                DCGM_FI_DEV_XID_ERRORS{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 1 <= 999
                                or DCGM_FI_DEV_XID_ERROR{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 1 <= 999
                              )
                              and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                            )
                          ) ^ 0, "source", "gauge", "", ""
                        )
                        or label_replace(
                          0 * (
                            count_values without () (
                              "xid", (
                                (
                                  max_over_time(
                                    DCGM_FI_DEV_XID_ERRORS{err_code!="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[2m]
                                  ) >= 1 <= 999
                                  or max_over_time(
                                    DCGM_FI_DEV_XID_ERROR{err_code!="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[2m]
                                  ) >= 1 <= 999
                                )
                                or on (namespace) (
                                  max_over_time(
                                    DCGM_FI_DEV_XID_ERRORS{err_code!="0", namespace!~"gpu-operator|nvidia-gpu-operator|"}[2m]
                                  ) >= 1 <= 999
                                  or max_over_time(
                                    DCGM_FI_DEV_XID_ERROR{err_code!="0", namespace!~"gpu-operator|nvidia-gpu-operator|"}[2m]
                                  ) >= 1 <= 999
                                )
                                and on (job, instance) last_over_time(
                                  up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[2m]
                                )
                              )
                            )
                            or last_over_time(
                              count_values without () (
                                "xid", (
                                  (
                                    DCGM_FI_DEV_XID_ERRORS{err_code="", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 1 <= 999
                                    or DCGM_FI_DEV_XID_ERROR{err_code="", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 1 <= 999
                                  )
                                  or on (namespace) (
                                    DCGM_FI_DEV_XID_ERRORS{err_code="", namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 1 <= 999
                                    or DCGM_FI_DEV_XID_ERROR{err_code="", namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 1 <= 999
                                  )
                                  and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                                )
                              )[2m:10s]
                            )
                            or count_values without () (
                              "xid", (
                                (
                                  DCGM_FI_DEV_XID_ERRORS{err_code="", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 1 <= 999
                                  or DCGM_FI_DEV_XID_ERROR{err_code="", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 1 <= 999
                                )
                                or on (namespace) (
                                  DCGM_FI_DEV_XID_ERRORS{err_code="", namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 1 <= 999
                                  or DCGM_FI_DEV_XID_ERROR{err_code="", namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 1 <= 999
                                )
                                and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                              )
                            )
                          ), "source", "recent", "", ""
                        )
                        or label_replace(
                          (
                            DCGM_EXP_XID_ERRORS_COUNT{xid=~"[1-9][0-9]{0,2}", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 1 < 1e9
                            or on (namespace) DCGM_EXP_XID_ERRORS_COUNT{xid=~"[1-9][0-9]{0,2}", namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 1 < 1e9
                            and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                          ), "source", "window", "", ""
                        )
                        or label_replace(
                          (
                            DCGM_EXP_XID_ERRORS_TOTAL{xid=~"[1-9][0-9]{0,2}", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 1 < 1e9
                            or on (namespace) DCGM_EXP_XID_ERRORS_TOTAL{xid=~"[1-9][0-9]{0,2}", namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 1 < 1e9
                            and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                          ), "source", "total", "", ""
                        )
                        or label_replace(
                          gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"[1-9][0-9]{0,2}", detail!="injected", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 3600, "source", "agent", "", ""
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
                gpu_remediator:check{check="xid", xid=~"46|48|62|64|79|95|109|110|119|120|136|140|143|151|155|156|158", gpu!="", job=""}[5m]
              )
            )
            or ignoring (gpu) (
              max by (fault, node, gpu, uuid, xid) (
                last_over_time(
                  gpu_remediator:check{check="xid", xid=~"46|48|62|64|79|95|109|110|119|120|136|140|143|151|155|156|158", job=""}[5m]
                )
              ) > time() - 300
              or max by (fault, node, gpu, uuid, xid) (
                last_over_time(
                  gpu_remediator:check{check="xid", xid=~"46|48|62|64|79|95|109|110|119|120|136|140|143|151|155|156|158", job=""}[5m]
                )
              )
              unless ignoring (gpu) max by (fault, node, gpu, uuid, xid) (
                last_over_time(
                  gpu_remediator:check{check="xid", xid=~"46|48|62|64|79|95|109|110|119|120|136|140|143|151|155|156|158", gpu!="", job=""}[2h]
                )
              )
            )
          )
        labels:
          severity: critical
        annotations:
          summary: Xid {{ $labels.xid }}{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#{{ $labels.fault }}
      - alert: GpuXid
        expr: |-
          (
            max by (fault, node, gpu, uuid, xid) (
              last_over_time(
                gpu_remediator:check{check="xid", xid=~"1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|38|39|40|41|42|43|44|45|47|49|50|51|52|53|54|55|56|57|58|59|60|61|63|65|67|68|69|70|71|72|73|74|75|76|77|78|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|96|97|98|99|100|101|102|103|104|105|108|111|112|113|114|115|116|117|118|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|138|139|141|142|144|145|146|147|148|149|150|152|153|154|157|159|160|161|163|164|165|166|167|168|169|170|171|172", gpu!="", job=""}[5m]
              )
            )
            or ignoring (gpu) (
              max by (fault, node, gpu, uuid, xid) (
                last_over_time(
                  gpu_remediator:check{check="xid", xid=~"1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|38|39|40|41|42|43|44|45|47|49|50|51|52|53|54|55|56|57|58|59|60|61|63|65|67|68|69|70|71|72|73|74|75|76|77|78|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|96|97|98|99|100|101|102|103|104|105|108|111|112|113|114|115|116|117|118|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|138|139|141|142|144|145|146|147|148|149|150|152|153|154|157|159|160|161|163|164|165|166|167|168|169|170|171|172", job=""}[5m]
                )
              ) > time() - 300
              or max by (fault, node, gpu, uuid, xid) (
                last_over_time(
                  gpu_remediator:check{check="xid", xid=~"1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|38|39|40|41|42|43|44|45|47|49|50|51|52|53|54|55|56|57|58|59|60|61|63|65|67|68|69|70|71|72|73|74|75|76|77|78|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|96|97|98|99|100|101|102|103|104|105|108|111|112|113|114|115|116|117|118|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|138|139|141|142|144|145|146|147|148|149|150|152|153|154|157|159|160|161|163|164|165|166|167|168|169|170|171|172", job=""}[5m]
                )
              )
              unless ignoring (gpu) max by (fault, node, gpu, uuid, xid) (
                last_over_time(
                  gpu_remediator:check{check="xid", xid=~"1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|38|39|40|41|42|43|44|45|47|49|50|51|52|53|54|55|56|57|58|59|60|61|63|65|67|68|69|70|71|72|73|74|75|76|77|78|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|96|97|98|99|100|101|102|103|104|105|108|111|112|113|114|115|116|117|118|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|138|139|141|142|144|145|146|147|148|149|150|152|153|154|157|159|160|161|163|164|165|166|167|168|169|170|171|172", gpu!="", job=""}[2h]
                )
              )
            )
          )
        labels:
          severity: warning
        annotations:
          summary: Xid {{ $labels.xid }}{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#{{ $labels.fault }}
      - alert: GpuXidUnknown
        expr: |-
          (
            max by (fault, node, gpu, uuid, xid) (
              last_over_time(
                gpu_remediator:check{check="xid", xid!~"|1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|37|38|39|40|41|42|43|44|45|46|47|48|49|50|51|52|53|54|55|56|57|58|59|60|61|62|63|64|65|66|67|68|69|70|71|72|73|74|75|76|77|78|79|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|95|96|97|98|99|100|101|102|103|104|105|106|107|108|109|110|111|112|113|114|115|116|117|118|119|120|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|136|137|138|139|140|141|142|143|144|145|146|147|148|149|150|151|152|153|154|155|156|157|158|159|160|161|162|163|164|165|166|167|168|169|170|171|172", gpu!="", job=""}[5m]
              )
            )
            or ignoring (gpu) (
              max by (fault, node, gpu, uuid, xid) (
                last_over_time(
                  gpu_remediator:check{check="xid", xid!~"|1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|37|38|39|40|41|42|43|44|45|46|47|48|49|50|51|52|53|54|55|56|57|58|59|60|61|62|63|64|65|66|67|68|69|70|71|72|73|74|75|76|77|78|79|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|95|96|97|98|99|100|101|102|103|104|105|106|107|108|109|110|111|112|113|114|115|116|117|118|119|120|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|136|137|138|139|140|141|142|143|144|145|146|147|148|149|150|151|152|153|154|155|156|157|158|159|160|161|162|163|164|165|166|167|168|169|170|171|172", job=""}[5m]
                )
              ) > time() - 300
              or max by (fault, node, gpu, uuid, xid) (
                last_over_time(
                  gpu_remediator:check{check="xid", xid!~"|1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|37|38|39|40|41|42|43|44|45|46|47|48|49|50|51|52|53|54|55|56|57|58|59|60|61|62|63|64|65|66|67|68|69|70|71|72|73|74|75|76|77|78|79|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|95|96|97|98|99|100|101|102|103|104|105|106|107|108|109|110|111|112|113|114|115|116|117|118|119|120|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|136|137|138|139|140|141|142|143|144|145|146|147|148|149|150|151|152|153|154|155|156|157|158|159|160|161|162|163|164|165|166|167|168|169|170|171|172", job=""}[5m]
                )
              )
              unless ignoring (gpu) max by (fault, node, gpu, uuid, xid) (
                last_over_time(
                  gpu_remediator:check{check="xid", xid!~"|1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|37|38|39|40|41|42|43|44|45|46|47|48|49|50|51|52|53|54|55|56|57|58|59|60|61|62|63|64|65|66|67|68|69|70|71|72|73|74|75|76|77|78|79|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|95|96|97|98|99|100|101|102|103|104|105|106|107|108|109|110|111|112|113|114|115|116|117|118|119|120|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|136|137|138|139|140|141|142|143|144|145|146|147|148|149|150|151|152|153|154|155|156|157|158|159|160|161|162|163|164|165|166|167|168|169|170|171|172", gpu!="", job=""}[2h]
                )
              )
            )
          )
        labels:
          severity: warning
        annotations:
          summary: Unknown Xid {{ $labels.xid }}{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#xid
      - record: gpu_remediator:recovery_action
        expr: |-
          max by (node, gpu, uuid) (
            label_replace(
              label_join(
                label_replace(
                  label_join(
                    (
                      (
                        DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 0 < 100
                        or DCGM_FI_DEV_GPU_RECOVERY_ACTION{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 0 < 100
                      )
                      or on (namespace) (
                        DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 0 < 100
                        or DCGM_FI_DEV_GPU_RECOVERY_ACTION{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 0 < 100
                      )
                      and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                    ), "any_node", ";", "node", "Hostname", "hostname"
                  ), "node", "$1", "any_node", ";*([^;]+).*"
                ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
              ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
            )
          )
          or label_replace(vector(0), "proof", "ran", "", "")
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node, gpu, uuid) (
                (
                  gpu_remediator:recovery_action{proof="", job=""} == 1
                  unless timestamp(gpu_remediator:recovery_action{proof="", job=""}) < scalar(
                    max(timestamp(gpu_remediator:recovery_action{proof!="", job=""}))
                  )
                )
                or (
                  gpu_remediator:recovery_action{proof="", job=""} == 4
                  unless timestamp(gpu_remediator:recovery_action{proof="", job=""}) < scalar(
                    max(timestamp(gpu_remediator:recovery_action{proof!="", job=""}))
                  )
                )
                or (
                  gpu_remediator:recovery_action{proof="", job=""} == 6
                  unless timestamp(gpu_remediator:recovery_action{proof="", job=""}) < scalar(
                    max(timestamp(gpu_remediator:recovery_action{proof!="", job=""}))
                  )
                )
              )
            )
            unless on (node) vector(1), "fault", "driver-asks-reset", "", ""
          )
          or vector(time())
          and on () gpu_remediator:recovery_action{proof!="", job=""}
        labels:
          check: driver-asks-reset
      - alert: DriverAsksReset
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="driver-asks-reset", job=""})
        labels:
          fault: driver-asks-reset
          severity: critical
        annotations:
          summary: The driver asks for a GPU reset{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#driver-asks-reset
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node, gpu, uuid) (
                (
                  gpu_remediator:recovery_action{proof="", job=""} == 2
                  unless timestamp(gpu_remediator:recovery_action{proof="", job=""}) < scalar(
                    max(timestamp(gpu_remediator:recovery_action{proof!="", job=""}))
                  )
                )
                or (
                  gpu_remediator:recovery_action{proof="", job=""} == 7
                  unless timestamp(gpu_remediator:recovery_action{proof="", job=""}) < scalar(
                    max(timestamp(gpu_remediator:recovery_action{proof!="", job=""}))
                  )
                )
              )
            )
            unless on (node) vector(1), "fault", "driver-asks-reboot", "", ""
          )
          or vector(time())
          and on () gpu_remediator:recovery_action{proof!="", job=""}
        labels:
          check: driver-asks-reboot
      - alert: DriverAsksReboot
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="driver-asks-reboot", job=""})
        labels:
          fault: driver-asks-reboot
          severity: critical
        annotations:
          summary: The driver asks for a reboot{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#driver-asks-reboot
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node, gpu, uuid) (
                (
                  gpu_remediator:recovery_action{proof="", job=""} == 3
                  unless timestamp(gpu_remediator:recovery_action{proof="", job=""}) < scalar(
                    max(timestamp(gpu_remediator:recovery_action{proof!="", job=""}))
                  )
                )
                or (
                  gpu_remediator:recovery_action{proof="", job=""} == 5
                  unless timestamp(gpu_remediator:recovery_action{proof="", job=""}) < scalar(
                    max(timestamp(gpu_remediator:recovery_action{proof!="", job=""}))
                  )
                )
                or (
                  gpu_remediator:recovery_action{proof="", job=""} > 7
                  unless timestamp(gpu_remediator:recovery_action{proof="", job=""}) < scalar(
                    max(timestamp(gpu_remediator:recovery_action{proof!="", job=""}))
                  )
                )
              )
            )
            unless on (node) vector(1), "fault", "driver-asks-drain", "", ""
          )
          or vector(time())
          and on () gpu_remediator:recovery_action{proof!="", job=""}
        labels:
          check: driver-asks-drain
      - alert: DriverAsksDrain
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="driver-asks-drain", job=""})
        labels:
          fault: driver-asks-drain
          severity: warning
        annotations:
          summary: The driver asks for peer traffic to be drained{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#driver-asks-drain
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
                          gpu_remediator_agent_xid_last_timestamp_seconds{xid="154", detail=~"reset|drain-and-reset", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 3600
                          unless gpu_remediator_agent_xid_last_timestamp_seconds{xid="154", detail=~"reset|drain-and-reset", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} < on (node, pci_bus_id) group_left () max by (node, pci_bus_id) (
                            gpu_remediator_agent_xid_last_timestamp_seconds{xid="154", detail="none", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                          ), "source", "agent", "", ""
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
              last_over_time(gpu_remediator:check{fault="log-asks-reset", gpu!="", job=""}[5m])
            )
            or ignoring (gpu) (
              max by (fault, node, gpu, uuid, xid) (
                last_over_time(gpu_remediator:check{fault="log-asks-reset", job=""}[5m])
              ) > time() - 300
              or max by (fault, node, gpu, uuid, xid) (
                last_over_time(gpu_remediator:check{fault="log-asks-reset", job=""}[5m])
              )
              unless ignoring (gpu) max by (fault, node, gpu, uuid, xid) (
                last_over_time(gpu_remediator:check{fault="log-asks-reset", gpu!="", job=""}[2h])
              )
            )
          )
        labels:
          fault: log-asks-reset
          severity: critical
        annotations:
          summary: Xid 154 asked for a GPU reset{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#log-asks-reset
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
                          gpu_remediator_agent_xid_last_timestamp_seconds{xid="154", detail="reboot", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 3600
                          unless gpu_remediator_agent_xid_last_timestamp_seconds{xid="154", detail="reboot", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} < on (node, pci_bus_id) group_left () max by (node, pci_bus_id) (
                            gpu_remediator_agent_xid_last_timestamp_seconds{xid="154", detail="none", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                          ), "source", "agent", "", ""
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
              last_over_time(gpu_remediator:check{fault="log-asks-reboot", gpu!="", job=""}[5m])
            )
            or ignoring (gpu) (
              max by (fault, node, gpu, uuid, xid) (
                last_over_time(gpu_remediator:check{fault="log-asks-reboot", job=""}[5m])
              ) > time() - 300
              or max by (fault, node, gpu, uuid, xid) (
                last_over_time(gpu_remediator:check{fault="log-asks-reboot", job=""}[5m])
              )
              unless ignoring (gpu) max by (fault, node, gpu, uuid, xid) (
                last_over_time(gpu_remediator:check{fault="log-asks-reboot", gpu!="", job=""}[2h])
              )
            )
          )
        labels:
          fault: log-asks-reboot
          severity: critical
        annotations:
          summary: Xid 154 asked for a reboot{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#log-asks-reboot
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
                                    DCGM_FI_DEV_FB_USED{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} offset 1m
                                    or DCGM_FI_DEV_FB_USED_BYTES{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} offset 1m / 1048576
                                  )
                                  or on (namespace) (
                                    DCGM_FI_DEV_FB_USED{namespace!~"gpu-operator|nvidia-gpu-operator|"} offset 1m
                                    or DCGM_FI_DEV_FB_USED_BYTES{namespace!~"gpu-operator|nvidia-gpu-operator|"} offset 1m / 1048576
                                  )
                                  and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} offset 1m
                                )
                                and on (UUID) label_join(
                                  (
                                    gpu_remediator:check{check="xid", xid=~"13|31|43", source!="recent", job=""}
                                    unless timestamp(
                                      gpu_remediator:check{check="xid", xid=~"13|31|43", source!="recent", job=""}
                                    ) < on (check) group_left () max by (check) (timestamp(
                                      gpu_remediator:check{fault="", job=""}
                                    ))
                                  ) > gpu_remediator:check{check="xid", xid=~"13|31|43", source!="recent", job=""} offset 1m
                                  or (
                                    (
                                      gpu_remediator:check{check="xid", xid=~"13|31|43", source!="recent", job=""}
                                      unless timestamp(
                                        gpu_remediator:check{check="xid", xid=~"13|31|43", source!="recent", job=""}
                                      ) < on (check) group_left () max by (check) (timestamp(
                                        gpu_remediator:check{fault="", job=""}
                                      ))
                                    )
                                    unless gpu_remediator:check{check="xid", xid=~"13|31|43", source!="recent", job=""} offset 1m
                                  )
                                  and on (node) gpu_remediator:gpus_reporting{job=""} offset 1m, "UUID", "", "uuid"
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
          and on () count(group by (check) (gpu_remediator:check{check="xid", fault="", job=""})) == 1
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            max by (namespace, workload) (
              count by (namespace, workload) (
                group by (namespace, workload, node) (
                  last_over_time(gpu_remediator:application_xids{proof="", job=""}[30m])
                )
              ) >= 2
            ), "fault", "job-xids", "", ""
          )
          or vector(time())
        labels:
          check: job-xids
      - alert: JobXids
        expr: |-
          max by (fault, namespace, workload) (gpu_remediator:check{fault="job-xids", job=""})
        labels:
          fault: job-xids
          severity: warning
        annotations:
          summary: One job causes application Xids on several nodes{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#job-xids
      - record: gpu_remediator:gpus_expected
        expr: |-
          max by (node) (
            label_replace(gpu_remediator:gpus_reporting{job=""}, "source", "now", "", "")
            or label_replace(last_over_time(gpu_remediator:gpus_expected{job=""}[1h]), "source", "before", "", "")
            or (
              kube_node_status_capacity{resource=~"nvidia_com_(gpu|mig).*|amd_com_gpu", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0
            ) * 0
          )
          and on (node) (
            last_over_time(gpu_remediator:gpus_reporting{job=""}[1h])
            or kube_node_status_capacity{resource=~"nvidia_com_(gpu|mig).*|amd_com_gpu", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
          )
      - record: gpu_remediator:pod_failures
        expr: |-
          (
            max by (node, namespace, workload) (
              label_replace(
                label_replace(
                  label_replace(
                    label_replace(
                      label_replace(
                        label_join(
                          group by (exported_namespace, exported_pod, namespace, pod, exported_container, container, instance, exported_node, node) ((last_over_time(kube_pod_container_resource_limits{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]) > 0 or on (namespace) last_over_time(kube_pod_container_resource_limits{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", namespace!~"monitoring|kube-system|"}[10m]) > 0 and on (job, instance) last_over_time(up{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]))) * on (exported_namespace, exported_pod, namespace, pod, exported_container, container) group_left () (
                            (
                              max by (exported_namespace, exported_pod, namespace, pod, exported_container, container) (
                                label_replace(
                                  max by (exported_namespace, exported_pod, namespace, pod, exported_container, container) (
                                    (
                                      count_over_time(
                                        kube_pod_container_status_terminated_reason{reason="Error", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                      )
                                      or on (namespace) count_over_time(
                                        kube_pod_container_status_terminated_reason{reason="Error", namespace!~"monitoring|kube-system|"}[10m]
                                      )
                                      and on (job, instance) last_over_time(
                                        up{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                      )
                                    )
                                    unless (
                                      count_over_time(
                                        kube_pod_container_status_terminated_reason{reason="Error", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                      )
                                      or on (namespace) count_over_time(
                                        kube_pod_container_status_terminated_reason{reason="Error", namespace!~"monitoring|kube-system|"}[10m]
                                      )
                                      and on (job, instance) last_over_time(
                                        up{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                      )
                                    ) <= on (exported_namespace, exported_pod, namespace, pod) group_left () max by (exported_namespace, exported_pod, namespace, pod) ((
                                      count_over_time(
                                        kube_pod_deletion_timestamp{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                      )
                                      or on (namespace) count_over_time(
                                        kube_pod_deletion_timestamp{namespace!~"monitoring|kube-system|"}[10m]
                                      )
                                      and on (job, instance) last_over_time(
                                        up{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                      )
                                    ))
                                  ) ^ 0 * on (exported_namespace, exported_pod, namespace, pod) group_left () max by (exported_namespace, exported_pod, namespace, pod) ((
                                    last_over_time(
                                      kube_pod_completion_time{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                    )
                                    or on (namespace) last_over_time(
                                      kube_pod_completion_time{namespace!~"monitoring|kube-system|"}[10m]
                                    )
                                    and on (job, instance) last_over_time(
                                      up{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                    )
                                  )), "source", "ended", "", ""
                                )
                                or (
                                  last_over_time(
                                    kube_pod_container_status_last_terminated_timestamp{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                  )
                                  or on (namespace) last_over_time(
                                    kube_pod_container_status_last_terminated_timestamp{namespace!~"monitoring|kube-system|"}[10m]
                                  )
                                  and on (job, instance) last_over_time(
                                    up{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                  )
                                )
                                and on (exported_namespace, exported_pod, namespace, pod, exported_container, container) (
                                  last_over_time(
                                    kube_pod_container_status_last_terminated_reason{reason="Error", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                  )
                                  or on (namespace) last_over_time(
                                    kube_pod_container_status_last_terminated_reason{reason="Error", namespace!~"monitoring|kube-system|"}[10m]
                                  )
                                  and on (job, instance) last_over_time(
                                    up{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                  )
                                )
                              )
                              unless on (exported_namespace, exported_pod, namespace, pod, exported_container, container) (
                                (
                                  last_over_time(
                                    kube_pod_container_status_last_terminated_exitcode{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                  ) == 137
                                  or on (namespace) last_over_time(
                                    kube_pod_container_status_last_terminated_exitcode{namespace!~"monitoring|kube-system|"}[10m]
                                  ) == 137
                                  and on (job, instance) last_over_time(
                                    up{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                  )
                                )
                                or (
                                  last_over_time(
                                    kube_pod_container_status_last_terminated_exitcode{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                  ) == 143
                                  or on (namespace) last_over_time(
                                    kube_pod_container_status_last_terminated_exitcode{namespace!~"monitoring|kube-system|"}[10m]
                                  ) == 143
                                  and on (job, instance) last_over_time(
                                    up{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                  )
                                )
                              )
                              unless on (exported_namespace, exported_pod, namespace, pod) (
                                max_over_time(
                                  kube_pod_status_reason{reason=~"Evicted|TerminationByKubelet|Other", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                )
                                or on (namespace) max_over_time(
                                  kube_pod_status_reason{reason=~"Evicted|TerminationByKubelet|Other", namespace!~"monitoring|kube-system|"}[10m]
                                )
                                and on (job, instance) last_over_time(
                                  up{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                )
                              ) == 1
                            ) > time() - 600 <= time() - 120
                          ), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
                        ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
                      ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
                    ), "node", "$1", "exported_node", "(.+)"
                  ), "pod", "$1", "pod", "(.{58}).+"
                ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head|chief|ps|[a-z]*[0-9][^-]*|[bcdfghjklmnpqrstvwxz]{5,})(-.*)?)?"
              )
            )
            unless on (namespace) label_replace(vector(1), "namespace", "gpu-remediator-jobs", "", "")
          )
          unless on (node) last_over_time(
            gpu_remediator:check{fault=~"driver-asks-reset|driver-asks-reboot|log-asks-reset|log-asks-reboot|ecc-double-bit|remap-pending|remap-failed|memory-exhausted|gpu-lost|driver-hung|gpu-thermal-slowdown|gpu-power-brake|gpu-hw-slowdown|gpu-thermal-trip|nvlink-down|nvswitch-fatal|fabric-down|ib-flapping|ib-downtime|ib-port-down|host-memory-failed|disk-failed|disk-read-only|xid-46|xid-48|xid-62|xid-64|xid-79|xid-95|xid-109|xid-110|xid-119|xid-120|xid-136|xid-140|xid-143|xid-151|xid-155|xid-156|xid-158", job=""}[15m]
          )
          unless on (node) min_over_time(
            kube_node_status_condition{condition="Ready", status="true", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[15m]
          ) == 0
          or label_replace(vector(0), "proof", "ran", "", "")
      - record: gpu_remediator:workloads_left
        expr: |-
          count by (node) (
            (
              max by (node, namespace, workload) (
                label_replace(
                  label_replace(
                    label_replace(
                      label_replace(
                        label_replace(
                          label_join(
                            (
                              last_over_time(
                                kube_pod_container_resource_limits{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                              ) > 0
                              or on (namespace) last_over_time(
                                kube_pod_container_resource_limits{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", namespace!~"monitoring|kube-system|"}[10m]
                              ) > 0
                              and on (job, instance) last_over_time(
                                up{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                              )
                            ), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
                          ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
                        ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
                      ), "node", "$1", "exported_node", "(.+)"
                    ), "pod", "$1", "pod", "(.{58}).+"
                  ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head|chief|ps|[a-z]*[0-9][^-]*|[bcdfghjklmnpqrstvwxz]{5,})(-.*)?)?"
                )
              )
              unless on (namespace) label_replace(vector(1), "namespace", "gpu-remediator-jobs", "", "")
            )
            unless (
              max by (node, namespace, workload) (
                label_replace(
                  label_replace(
                    label_replace(
                      label_replace(
                        label_replace(
                          label_join(
                            (
                              last_over_time(
                                kube_pod_container_resource_limits{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[5m]
                              ) > 0
                              or on (namespace) last_over_time(
                                kube_pod_container_resource_limits{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", namespace!~"monitoring|kube-system|"}[5m]
                              ) > 0
                              and on (job, instance) last_over_time(
                                up{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[5m]
                              )
                            ), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
                          ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
                        ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
                      ), "node", "$1", "exported_node", "(.+)"
                    ), "pod", "$1", "pod", "(.{58}).+"
                  ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head|chief|ps|[a-z]*[0-9][^-]*|[bcdfghjklmnpqrstvwxz]{5,})(-.*)?)?"
                )
              )
              unless on (namespace) label_replace(vector(1), "namespace", "gpu-remediator-jobs", "", "")
            )
            unless on (node) vector(1)
          )
          or label_replace(vector(0), "proof", "ran", "", "")
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node, gpu, uuid) (
                count by (node, gpu, uuid) (
                  last_over_time(gpu_remediator:application_xids{proof="", job=""}[1d])
                  unless on (namespace, workload) count by (namespace, workload) (
                    group by (namespace, workload, node) (
                      last_over_time(gpu_remediator:application_xids{proof="", job=""}[1d])
                    )
                  ) > 1
                ) >= 3
                or (
                  count by (node) ( 2 * (max_over_time(gpu_remediator:pod_failures{proof="", job=""}[1d]) ^ 0 * on (node) group_left () count by (node) (max_over_time(gpu_remediator:pod_failures{proof="", job=""}[1d]))) > on (namespace, workload) group_left () sum by (namespace, workload) (topk by (namespace, workload) (2, (max_over_time(gpu_remediator:pod_failures{proof="", job=""}[1d]) ^ 0 * on (node) group_left () count by (node) (max_over_time(gpu_remediator:pod_failures{proof="", job=""}[1d]))))) unless min_over_time(gpu_remediator:pod_failures{proof="", job=""}[1d]) - 900 > on (namespace, workload) group_left () min by (namespace, workload) (min_over_time(gpu_remediator:pod_failures{proof="", job=""}[1d])) unless max_over_time(gpu_remediator:pod_failures{proof="", job=""}[1d]) + 900 < on (namespace, workload) group_left () max by (namespace, workload) (max_over_time(gpu_remediator:pod_failures{proof="", job=""}[1d]))) - round(
                    3 * (
                      (scalar(sum(count by (node) (max_over_time(gpu_remediator:pod_failures{proof="", job=""}[1d])))) - count by (node) (max_over_time(gpu_remediator:pod_failures{proof="", job=""}[1d])) + 0.5) / (
                        scalar(
                          sum(
                            sum by (node) (
                              label_replace(
                                count by (node) (
                                  (
                                    max by (node, namespace, workload) (
                                      label_replace(
                                        label_replace(
                                          label_replace(
                                            label_replace(
                                              label_replace(
                                                label_join(
                                                  (
                                                    last_over_time(
                                                      kube_pod_container_resource_limits{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                                    ) > 0
                                                    or on (namespace) last_over_time(
                                                      kube_pod_container_resource_limits{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", namespace!~"monitoring|kube-system|"}[10m]
                                                    ) > 0
                                                    and on (job, instance) last_over_time(
                                                      up{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                                    )
                                                  ), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
                                                ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
                                              ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
                                            ), "node", "$1", "exported_node", "(.+)"
                                          ), "pod", "$1", "pod", "(.{58}).+"
                                        ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head|chief|ps|[a-z]*[0-9][^-]*|[bcdfghjklmnpqrstvwxz]{5,})(-.*)?)?"
                                      )
                                    )
                                    unless on (namespace) label_replace(
                                      vector(1), "namespace", "gpu-remediator-jobs", "", ""
                                    )
                                  )
                                  unless on (node) vector(1)
                                ), "source", "here", "", ""
                              )
                              or sum_over_time((gpu_remediator:workloads_left{proof="", job=""} offset 1s)[1d:5m])
                            )
                          )
                        ) / sum by (node) (label_replace(
                          count by (node) (
                            (
                              max by (node, namespace, workload) (
                                label_replace(
                                  label_replace(
                                    label_replace(
                                      label_replace(
                                        label_replace(
                                          label_join(
                                            (
                                              last_over_time(
                                                kube_pod_container_resource_limits{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                              ) > 0
                                              or on (namespace) last_over_time(
                                                kube_pod_container_resource_limits{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", namespace!~"monitoring|kube-system|"}[10m]
                                              ) > 0
                                              and on (job, instance) last_over_time(
                                                up{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                              )
                                            ), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
                                          ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
                                        ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
                                      ), "node", "$1", "exported_node", "(.+)"
                                    ), "pod", "$1", "pod", "(.{58}).+"
                                  ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head|chief|ps|[a-z]*[0-9][^-]*|[bcdfghjklmnpqrstvwxz]{5,})(-.*)?)?"
                                )
                              )
                              unless on (namespace) label_replace(vector(1), "namespace", "gpu-remediator-jobs", "", "")
                            )
                            unless on (node) vector(1)
                          ), "source", "here", "", ""
                        )
                        or sum_over_time((gpu_remediator:workloads_left{proof="", job=""} offset 1s)[1d:5m])) - 1
                      )
                    ) / (2 * group by (node) (last_over_time(gpu_remediator:check{fault="gpu-suspect", job=""}[15m]))
                    or group by (node) (gpu_remediator:gpus_expected{job=""}))
                  )
                  and on (node) (gpu_remediator:gpus_expected{job=""})
                ) >= 3
              )
            )
            unless on (node) vector(1), "fault", "gpu-suspect", "", ""
          )
          or vector(time())
        labels:
          check: gpu-suspect
      - alert: GpuSuspect
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-suspect", job=""})
        labels:
          fault: gpu-suspect
          severity: warning
        annotations:
          summary: Different workloads keep failing on one GPU or node{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#gpu-suspect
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
                            (DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 0 < 1e9 or on (namespace) DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 0 < 1e9 and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}) > on (node, Hostname, hostname, instance, UUID, uuid, gpu) group_left () min by (node, Hostname, hostname, instance, UUID, uuid, gpu) (
                              (
                                min_over_time(
                                  DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                                )
                                or on (namespace) min_over_time(
                                  DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                                )
                                and on (job, instance) last_over_time(
                                  up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                                )
                              )
                              or max by (node, Hostname, hostname, instance, UUID, uuid, gpu) (
                                (
                                  last_over_time(
                                    DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[1h] offset 5m
                                  )
                                  or on (namespace) last_over_time(
                                    DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[1h] offset 5m
                                  )
                                  and on (job, instance) last_over_time(
                                    up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[1h] offset 5m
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
              last_over_time(gpu_remediator:check{fault="ecc-double-bit", gpu!="", job=""}[5m])
            )
            or ignoring (gpu) (
              max by (fault, node, gpu, uuid) (
                last_over_time(gpu_remediator:check{fault="ecc-double-bit", job=""}[5m])
              ) > time() - 300
              or max by (fault, node, gpu, uuid) (
                last_over_time(gpu_remediator:check{fault="ecc-double-bit", job=""}[5m])
              )
              unless ignoring (gpu) max by (fault, node, gpu, uuid) (
                last_over_time(gpu_remediator:check{fault="ecc-double-bit", gpu!="", job=""}[2h])
              )
            )
          )
        labels:
          fault: ecc-double-bit
          severity: critical
        annotations:
          summary: New uncorrectable memory error{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#ecc-double-bit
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
                            DCGM_FI_DEV_ECC_SBE_VOL_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[10m]
                          ) > 1000 < 1e9
                          or on (namespace) increase(
                            DCGM_FI_DEV_ECC_SBE_VOL_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[10m]
                          ) > 1000 < 1e9
                          and on (job, instance) last_over_time(
                            up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[10m]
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
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="ecc-spike", job=""})
        labels:
          fault: ecc-spike
          severity: warning
        annotations:
          summary: Correctable memory errors are spiking{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#ecc-spike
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
                              DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                            ) > 0 < 1e6
                            or delta(
                              DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                            ) > 0 < 1e6
                          )
                          or on (namespace) (
                            delta(
                              DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                            ) > 0 < 1e6
                            or delta(
                              DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                            ) > 0 < 1e6
                          )
                          and on (job, instance) last_over_time(
                            up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                          )
                        )
                        and (
                          (
                            stddev_over_time(
                              DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                            ) > 0
                            or stddev_over_time(
                              DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                            ) > 0
                          )
                          or on (namespace) (
                            stddev_over_time(
                              DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                            ) > 0
                            or stddev_over_time(
                              DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                            ) > 0
                          )
                          and on (job, instance) last_over_time(
                            up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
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
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="rows-remapped", job=""})
        labels:
          fault: rows-remapped
          severity: warning
        annotations:
          summary: Memory rows were newly remapped after uncorrectable errors{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#rows-remapped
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
                          DCGM_FI_DEV_ROW_REMAP_PENDING{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} == 1
                          or on (namespace) DCGM_FI_DEV_ROW_REMAP_PENDING{namespace!~"gpu-operator|nvidia-gpu-operator|"} == 1
                          and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                        )
                        or (
                          (
                            DCGM_FI_DEV_RETIRED_PENDING{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} == 1
                            or DCGM_FI_DEV_PAGE_RETIRED_PENDING{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} == 1
                          )
                          or on (namespace) (
                            DCGM_FI_DEV_RETIRED_PENDING{namespace!~"gpu-operator|nvidia-gpu-operator|"} == 1
                            or DCGM_FI_DEV_PAGE_RETIRED_PENDING{namespace!~"gpu-operator|nvidia-gpu-operator|"} == 1
                          )
                          and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="remap-pending", job=""})
        labels:
          fault: remap-pending
          severity: critical
        annotations:
          summary: A memory repair awaits a reset{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#remap-pending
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
                            DCGM_FI_DEV_ROW_REMAP_FAILURE{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} == 1
                            or DCGM_FI_DEV_ROW_REMAP_FAILED{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} == 1
                          )
                          or on (namespace) (
                            DCGM_FI_DEV_ROW_REMAP_FAILURE{namespace!~"gpu-operator|nvidia-gpu-operator|"} == 1
                            or DCGM_FI_DEV_ROW_REMAP_FAILED{namespace!~"gpu-operator|nvidia-gpu-operator|"} == 1
                          )
                          and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="remap-failed", job=""})
        labels:
          fault: remap-failed
          severity: critical
        annotations:
          summary: A memory row could not be remapped{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#remap-failed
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
                            DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 512 < 1e6
                            or DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 512 < 1e6
                          )
                          or on (namespace) (
                            DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 512 < 1e6
                            or DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 512 < 1e6
                          )
                          and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                        )
                        or (
                          (
                            (
                              DCGM_FI_DEV_RETIRED_SBE{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                              or DCGM_FI_DEV_PAGE_RETIRED_SBE_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                            )
                            or on (namespace) (
                              DCGM_FI_DEV_RETIRED_SBE{namespace!~"gpu-operator|nvidia-gpu-operator|"}
                              or DCGM_FI_DEV_PAGE_RETIRED_SBE_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}
                            )
                            and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                          ) + ((
                            DCGM_FI_DEV_RETIRED_DBE{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                            or DCGM_FI_DEV_PAGE_RETIRED_DBE_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                          )
                          or on (namespace) (
                            DCGM_FI_DEV_RETIRED_DBE{namespace!~"gpu-operator|nvidia-gpu-operator|"}
                            or DCGM_FI_DEV_PAGE_RETIRED_DBE_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}
                          )
                          and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"})
                        ) >= 60 < 1e6
                        or (
                          (
                            DCGM_FI_DEV_THRESHOLD_SRM{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} == 1
                            or DCGM_FI_DEV_SRAM_EXCEEDED{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} == 1
                          )
                          or on (namespace) (
                            DCGM_FI_DEV_THRESHOLD_SRM{namespace!~"gpu-operator|nvidia-gpu-operator|"} == 1
                            or DCGM_FI_DEV_SRAM_EXCEEDED{namespace!~"gpu-operator|nvidia-gpu-operator|"} == 1
                          )
                          and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                        )
                        or (
                          (
                            DCGM_FI_DEV_MEMORY_UNREPAIRABLE_FLAG{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} == 1
                            or DCGM_FI_DEV_MEMORY_UNREPAIRABLE{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} == 1
                          )
                          or on (namespace) (
                            DCGM_FI_DEV_MEMORY_UNREPAIRABLE_FLAG{namespace!~"gpu-operator|nvidia-gpu-operator|"} == 1
                            or DCGM_FI_DEV_MEMORY_UNREPAIRABLE{namespace!~"gpu-operator|nvidia-gpu-operator|"} == 1
                          )
                          and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="memory-exhausted", job=""})
        labels:
          fault: memory-exhausted
          severity: critical
        for: 1m
        annotations:
          summary: The GPU's spare memory is used up{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#memory-exhausted
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node) (
                (
                  (max by (node) (gpu_remediator:gpus_reporting{job=""}) * 0 + 0) > 0
                  or max by (node) (
                    label_replace(gpu_remediator:gpus_expected{job=""}, "source", "seen", "", "")
                    or max by (node) (
                      kube_node_status_capacity{resource="nvidia_com_gpu", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                    ) < 2 * max by (node) (gpu_remediator:gpus_reporting{job=""})
                  )
                ) - max by (node) (gpu_remediator:gpus_reporting{job=""}) > 0
                unless on (node) (
                  kube_node_created{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - 900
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
          max by (fault, node) (gpu_remediator:check{fault="gpu-missing", job=""})
        labels:
          fault: gpu-missing
          severity: warning
        for: 2m
        annotations:
          summary: Fewer GPUs report than the node should have{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#gpu-missing
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node) (
                (
                  gpu_remediator:check{fault="gpu-missing", job=""}
                  unless timestamp(
                    gpu_remediator:check{fault="gpu-missing", job=""}
                  ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                )
                and on (node) (
                  max by (node) (
                    kube_node_status_allocatable{resource="nvidia_com_gpu", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                  ) > 0 < max by (node) (kube_node_status_capacity{resource="nvidia_com_gpu", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"})
                  or max by (node) (
                    kube_node_status_allocatable{resource="nvidia_com_gpu", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                  ) < on (node) max by (node) (gpu_remediator:gpus_expected{job=""}) > on (node) max by (node) (gpu_remediator:gpus_expected{job=""}) / 2
                  unless on (node) kube_node_status_capacity{resource=~"nvidia_com_mig.*", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0
                )
              )
            )
            unless on (node) vector(1), "fault", "gpu-lost", "", ""
          )
          or vector(time())
          and on () count(group by (check) (gpu_remediator:check{check="gpu-missing", fault="", job=""})) == 1
        labels:
          check: gpu-lost
      - alert: GpuLost
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="gpu-lost", job=""})
        labels:
          fault: gpu-lost
          severity: critical
        for: 2m
        annotations:
          summary: A GPU is gone from both the exporter and the device plugin{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#gpu-lost
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node) (
                max by (node) (
                  kube_node_status_capacity{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} - kube_node_status_allocatable{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0
                  and (
                    kube_node_status_allocatable{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0
                    or max_over_time(
                      kube_node_status_allocatable{resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[5m]
                    ) == 0
                    and on (node) gpu_remediator:gpus_reporting{job=""} offset 5m
                  )
                )
                and on (node) gpu_remediator:gpus_reporting{job=""}
                unless on (node) (
                  max by (node) (
                    kube_node_status_condition{condition="Ready", status="true", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                  )
                  or (
                    kube_node_created{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - 900
                  )
                  or (
                    gpu_remediator:check{fault=~"gpu-missing|telemetry-frozen", job=""}
                    unless timestamp(
                      gpu_remediator:check{fault=~"gpu-missing|telemetry-frozen", job=""}
                    ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                  )
                )
              )
            )
            unless on (node) vector(1), "fault", "gpu-withdrawn", "", ""
          )
          or vector(time())
          and on () count(group by (check) (gpu_remediator:check{check="gpu-missing", fault="", job=""})) == 1
        labels:
          check: gpu-withdrawn
      - alert: GpuWithdrawn
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="gpu-withdrawn", job=""})
        labels:
          fault: gpu-withdrawn
          severity: critical
        for: 10m
        annotations:
          summary: The device plugin no longer offers a GPU that still reports{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#gpu-withdrawn
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node, message) (
                label_replace(
                  label_join(
                    gpu_remediator_agent_message_last_timestamp_seconds{message=~"probe-failed|invalid-bar|power-cable", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 86400
                    or gpu_remediator_agent_message_last_timestamp_seconds{message="init-failed", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 86400
                    and (
                      gpu_remediator_agent_message_total{message="init-failed", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} - last_over_time(
                        gpu_remediator_agent_message_total{message="init-failed", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}[5m] offset 1h
                      ) >= 0
                      or gpu_remediator_agent_message_total{message="init-failed", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                    ) >= 3, "any_node", ";", "node", "Hostname", "hostname"
                  ), "node", "$1", "any_node", ";*([^;]+).*"
                )
              )
            )
            unless on (node) vector(1), "fault", "gpu-not-started", "", ""
          )
          or vector(time())
        labels:
          check: gpu-not-started
      - alert: GpuNotStarted
        expr: |-
          max by (fault, node, message) (gpu_remediator:check{fault="gpu-not-started", job=""})
        labels:
          fault: gpu-not-started
          severity: warning
        annotations:
          summary: The driver cannot start a GPU{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.message }}, message {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#gpu-not-started
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node, message) (
                label_replace(
                  label_join(
                    (
                      gpu_remediator_agent_message_last_timestamp_seconds{message=~"uvm-fatal|needs-reset", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 3600
                      or gpu_remediator_agent_message_last_timestamp_seconds{message="gpu-unreachable", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 3600
                      and (
                        gpu_remediator_agent_message_total{message="gpu-unreachable", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} - last_over_time(
                          gpu_remediator_agent_message_total{message="gpu-unreachable", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}[5m] offset 1h
                        ) >= 0
                        or gpu_remediator_agent_message_total{message="gpu-unreachable", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                      ) >= 3
                    )
                    unless on (node) (
                      last_over_time(
                        gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}[1h]
                      )
                      or (
                        gpu_remediator:check{fault="log-asks-reboot", job=""}
                        unless timestamp(
                          gpu_remediator:check{fault="log-asks-reboot", job=""}
                        ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                      )
                    ), "any_node", ";", "node", "Hostname", "hostname"
                  ), "node", "$1", "any_node", ";*([^;]+).*"
                )
              )
            )
            unless on (node) vector(1), "fault", "driver-failed", "", ""
          )
          or vector(time())
          and on () count(group by (check) (gpu_remediator:check{check="log-asks-reboot", fault="", job=""})) == 1
        labels:
          check: driver-failed
      - alert: DriverFailed
        expr: |-
          max by (fault, node, message) (gpu_remediator:check{fault="driver-failed", job=""})
        labels:
          fault: driver-failed
          severity: warning
        for: 1m
        annotations:
          summary: The driver reports a fatal error without an Xid{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.message }}, message {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#driver-failed
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node) (
                label_replace(
                  label_join(
                    ((DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 0 < 1e17 or DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL{gpu="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} * 1000 > 0 < 1e17) or on (namespace) (DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu="0", namespace!~"gpu-operator|nvidia-gpu-operator|"} > 0 < 1e17 or DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL{gpu="0", namespace!~"gpu-operator|nvidia-gpu-operator|"} * 1000 > 0 < 1e17) and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}) == (
                      (
                        DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} offset 5m
                        or DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL{gpu="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} offset 5m * 1000
                      )
                      or on (namespace) (
                        DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu="0", namespace!~"gpu-operator|nvidia-gpu-operator|"} offset 5m
                        or DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL{gpu="0", namespace!~"gpu-operator|nvidia-gpu-operator|"} offset 5m * 1000
                      )
                      and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} offset 5m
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
          max by (fault, node) (gpu_remediator:check{fault="telemetry-frozen", job=""})
        labels:
          fault: telemetry-frozen
          severity: warning
        for: 5m
        annotations:
          summary: The exporter repeats old readings{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#telemetry-frozen
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node) (
                (
                  gpu_remediator:check{fault="telemetry-frozen", job=""}
                  unless timestamp(
                    gpu_remediator:check{fault="telemetry-frozen", job=""}
                  ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                )
                and on (node) max by (node) (
                  kube_node_status_allocatable{resource="nvidia_com_gpu", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                ) < max by (node) (kube_node_status_capacity{resource="nvidia_com_gpu", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"})
              )
            )
            unless on (node) vector(1), "fault", "driver-hung", "", ""
          )
          or vector(time())
          and on () count(group by (check) (gpu_remediator:check{check="telemetry-frozen", fault="", job=""})) == 1
        labels:
          check: driver-hung
      - alert: DriverHung
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="driver-hung", job=""})
        labels:
          fault: driver-hung
          severity: critical
        for: 5m
        annotations:
          summary: The GPU driver hangs{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#driver-hung
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node) (
                gpu_remediator:gpus_expected{job=""}
                unless on (node) (
                  gpu_remediator:gpus_reporting{job=""}
                  or (
                    kube_node_created{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - 900
                  )
                  or kube_node_status_capacity{resource="amd_com_gpu", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0
                )
                unless on (node) (
                  gpu_remediator:gpus_expected{job=""}
                  and on () kube_node_created{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                  unless on (node) kube_node_created{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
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
          max by (fault, node) (gpu_remediator:check{fault="telemetry-missing", job=""})
        labels:
          fault: telemetry-missing
          severity: warning
        for: 10m
        annotations:
          summary: A GPU node reports no GPU{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#telemetry-missing
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            label_replace(
              label_join(
                label_replace(
                  label_join(
                    max by (job, instance) (
                      up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} == 0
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
                    gpu_remediator:check{fault="exporter-down", job=""}, "job", "", "target_job"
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
          runbook_url: docs/faults.md#exporter-down
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            label_replace(
              label_join(
                max by (job) (
                  count by (job) (
                    (
                      (
                        DCGM_FI_DEV_GPU_TEMP{node="", Hostname="", hostname="", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                        or DCGM_FI_DEV_GPU_TEMP_CELSIUS{node="", Hostname="", hostname="", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                      )
                      or on (namespace) (
                        DCGM_FI_DEV_GPU_TEMP{node="", Hostname="", hostname="", namespace!~"gpu-operator|nvidia-gpu-operator|"}
                        or DCGM_FI_DEV_GPU_TEMP_CELSIUS{node="", Hostname="", hostname="", namespace!~"gpu-operator|nvidia-gpu-operator|"}
                      )
                      and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                    )
                    or (
                      (
                        DCGM_FI_DEV_XID_ERRORS{node="", Hostname="", hostname="", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                        or DCGM_FI_DEV_XID_ERROR{node="", Hostname="", hostname="", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                      )
                      or on (namespace) (
                        DCGM_FI_DEV_XID_ERRORS{node="", Hostname="", hostname="", namespace!~"gpu-operator|nvidia-gpu-operator|"}
                        or DCGM_FI_DEV_XID_ERROR{node="", Hostname="", hostname="", namespace!~"gpu-operator|nvidia-gpu-operator|"}
                      )
                      and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
                gpu_remediator:check{fault="telemetry-unattributed", job=""}, "job", "", "target_job"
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
          runbook_url: docs/faults.md#telemetry-unattributed
      - record: gpu_remediator:node_info
        expr: |-
          topk by (node) (
            1, group by (node, rack, domain) (
              label_join(
                label_join(
                  kube_node_labels{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                  and on (node) gpu_remediator:gpus_expected{job=""}, "rack", "", "label_topology_kubernetes_io_rack"
                ), "domain", "", "label_nvidia_com_gpu_clique"
              )
              or on (node) gpu_remediator:gpus_expected{job=""}
            )
          )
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
                            DCGM_FI_DEV_CLOCK_THROTTLE_REASONS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 8 < 1e6
                            or DCGM_FI_DEV_CLOCKS_EVENT_REASONS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 8 < 1e6
                          )
                          or on (namespace) (
                            DCGM_FI_DEV_CLOCK_THROTTLE_REASONS{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 8 < 1e6
                            or DCGM_FI_DEV_CLOCKS_EVENT_REASONS{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 8 < 1e6
                          )
                          and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                        )
                      ) % 256 / 8
                    ) * 8 != 0 != 16, "any_node", ";", "node", "Hostname", "hostname"
                  ), "node", "$1", "any_node", ";*([^;]+).*"
                ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
              ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
            )
          )
          or label_replace(vector(0), "proof", "ran", "", "")
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            max by (rack) (
              count by (rack) (
                (gpu_remediator:node_info{job=""})
                and on (node) (
                  (
                    max by (node) (
                      label_replace(
                        label_join(
                          (
                            (
                              DCGM_FI_DEV_GPU_TEMP{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125
                              or DCGM_FI_DEV_GPU_TEMP_CELSIUS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125
                            )
                            or on (namespace) (
                              DCGM_FI_DEV_GPU_TEMP{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125
                              or DCGM_FI_DEV_GPU_TEMP_CELSIUS{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125
                            )
                            and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                          ), "any_node", ";", "node", "Hostname", "hostname"
                        ), "node", "$1", "any_node", ";*([^;]+).*"
                      )
                    )
                  )
                  or (
                    gpu_remediator:clock_events{proof="", job=""}
                    unless timestamp(gpu_remediator:clock_events{proof="", job=""}) < scalar(
                      max(timestamp(gpu_remediator:clock_events{proof!="", job=""}))
                    )
                  )
                  or max by (node, gpu, uuid) (
                    label_replace(
                      label_join(
                        label_replace(
                          label_join(
                            (
                              DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_thermal", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 5 < 1e6
                              or on (namespace) DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_thermal", namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 5 < 1e6
                              and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
                              DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_power_brake", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 5 < 1e6
                              or on (namespace) DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_power_brake", namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 5 < 1e6
                              and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
                              DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_slowdown", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 5 < 1e6
                              or on (namespace) DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_slowdown", namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 5 < 1e6
                              and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                            ), "any_node", ";", "node", "Hostname", "hostname"
                          ), "node", "$1", "any_node", ";*([^;]+).*"
                        ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
                      ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
                    )
                  )
                )
              ) >= 3 >= ( clamp_max(count by (rack) ((gpu_remediator:node_info{rack!="", job=""})) * 0.5, 8)
              or count by (rack) ((gpu_remediator:node_info{job=""})) * 0.5)
            ), "fault", "rack-hot", "", ""
          )
          or vector(time())
          and on () gpu_remediator:clock_events{proof!="", job=""}
        labels:
          check: rack-hot
      - alert: RackHot
        expr: |-
          max by (fault, rack) (gpu_remediator:check{fault="rack-hot", job=""})
        labels:
          fault: rack-hot
          severity: warning
        for: 2m
        annotations:
          summary: A whole rack runs hot or short of power{{ with $labels.rack }}, rack {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#rack-hot
      - record: gpu_remediator:stands_out
        expr: |-
          group by (node) (
            (max by (node) ((max by (node) (label_replace(label_join(((DCGM_FI_DEV_GPU_TEMP{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125 or DCGM_FI_DEV_GPU_TEMP_CELSIUS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125) or on (namespace) (DCGM_FI_DEV_GPU_TEMP{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125 or DCGM_FI_DEV_GPU_TEMP_CELSIUS{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125) and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}), "any_node", ";", "node", "Hostname", "hostname"), "node", "$1", "any_node", ";*([^;]+).*")) - 85) or label_replace((max by (node) (label_replace(label_join(((DCGM_FI_DEV_MEMORY_TEMP{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 95 < 125 or DCGM_FI_DEV_MEMORY_TEMP_CELSIUS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 95 < 125) or on (namespace) (DCGM_FI_DEV_MEMORY_TEMP{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 95 < 125 or DCGM_FI_DEV_MEMORY_TEMP_CELSIUS{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 95 < 125) and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}), "any_node", ";", "node", "Hostname", "hostname"), "node", "$1", "any_node", ";*([^;]+).*")) - 95), "source", "memory", "", "") or (vector(0) < 0) * 0) * on (node) group_left (rack) ((gpu_remediator:node_info{job=""}) and on (rack) (gpu_remediator:check{fault="rack-hot", job=""} unless timestamp(gpu_remediator:check{fault="rack-hot", job=""}) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))))) >= on (rack) group_left () 8 + quantile by (rack) (
              0.66, (
                max by (node) (
                  (
                    max by (node) (
                      label_replace(
                        label_join(
                          (
                            (
                              DCGM_FI_DEV_GPU_TEMP{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125
                              or DCGM_FI_DEV_GPU_TEMP_CELSIUS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125
                            )
                            or on (namespace) (
                              DCGM_FI_DEV_GPU_TEMP{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125
                              or DCGM_FI_DEV_GPU_TEMP_CELSIUS{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125
                            )
                            and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                          ), "any_node", ";", "node", "Hostname", "hostname"
                        ), "node", "$1", "any_node", ";*([^;]+).*"
                      )
                    ) - 85
                  )
                  or label_replace(
                    (
                      max by (node) (
                        label_replace(
                          label_join(
                            (
                              (
                                DCGM_FI_DEV_MEMORY_TEMP{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 95 < 125
                                or DCGM_FI_DEV_MEMORY_TEMP_CELSIUS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 95 < 125
                              )
                              or on (namespace) (
                                DCGM_FI_DEV_MEMORY_TEMP{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 95 < 125
                                or DCGM_FI_DEV_MEMORY_TEMP_CELSIUS{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 95 < 125
                              )
                              and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                            ), "any_node", ";", "node", "Hostname", "hostname"
                          ), "node", "$1", "any_node", ";*([^;]+).*"
                        )
                      ) - 95
                    ), "source", "memory", "", ""
                  )
                  or (
                    (
                      gpu_remediator:clock_events{proof="", job=""}
                      unless timestamp(gpu_remediator:clock_events{proof="", job=""}) < scalar(
                        max(timestamp(gpu_remediator:clock_events{proof!="", job=""}))
                      )
                    )
                    or max by (node) (
                      label_replace(
                        label_join(
                          (
                            DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event=~"hw_.+", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 5 < 1e6
                            or on (namespace) DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event=~"hw_.+", namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 5 < 1e6
                            and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                          ), "any_node", ";", "node", "Hostname", "hostname"
                        ), "node", "$1", "any_node", ";*([^;]+).*"
                      )
                    )
                  ) * 0
                ) * on (node) group_left (rack) ((gpu_remediator:node_info{job=""})
                and on (rack) (
                  gpu_remediator:check{fault="rack-hot", job=""}
                  unless timestamp(gpu_remediator:check{fault="rack-hot", job=""}) < on (check) group_left () max by (check) (
                    timestamp(gpu_remediator:check{fault="", job=""})
                  )
                ))
              )
            )
          )
          or label_replace(vector(0), "proof", "ran", "", "")
          and on () gpu_remediator:clock_events{proof!="", job=""}
          and on () count(group by (check) (gpu_remediator:check{check="rack-hot", fault="", job=""})) == 1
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
                                    DCGM_FI_DEV_GPU_TEMP{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125
                                    or DCGM_FI_DEV_GPU_TEMP_CELSIUS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125
                                  )
                                  or on (namespace) (
                                    DCGM_FI_DEV_GPU_TEMP{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125
                                    or DCGM_FI_DEV_GPU_TEMP_CELSIUS{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125
                                  )
                                  and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                                )
                                or (
                                  (
                                    DCGM_FI_DEV_MEMORY_TEMP{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 95 < 125
                                    or DCGM_FI_DEV_MEMORY_TEMP_CELSIUS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 95 < 125
                                  )
                                  or on (namespace) (
                                    DCGM_FI_DEV_MEMORY_TEMP{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 95 < 125
                                    or DCGM_FI_DEV_MEMORY_TEMP_CELSIUS{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 95 < 125
                                  )
                                  and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                                ), "any_node", ";", "node", "Hostname", "hostname"
                              ), "node", "$1", "any_node", ";*([^;]+).*"
                            ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
                          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
                        )
                      )
                      or (
                        (
                          gpu_remediator:clock_events{proof="", job=""}
                          unless timestamp(gpu_remediator:clock_events{proof="", job=""}) < scalar(
                            max(timestamp(gpu_remediator:clock_events{proof!="", job=""}))
                          )
                        ) % (2 * 32) >= 32
                      )
                    )
                  )
                )
                unless on (node) (
                  (
                    (gpu_remediator:node_info{job=""})
                    and on (rack) (
                      gpu_remediator:check{fault="rack-hot", job=""}
                      unless timestamp(gpu_remediator:check{fault="rack-hot", job=""}) < on (check) group_left () max by (check) (
                        timestamp(gpu_remediator:check{fault="", job=""})
                      )
                    )
                  )
                  unless on (node) (
                    gpu_remediator:stands_out{proof="", job=""}
                    unless timestamp(gpu_remediator:stands_out{proof="", job=""}) < scalar(
                      max(timestamp(gpu_remediator:stands_out{proof!="", job=""}))
                    )
                  )
                )
              )
            )
            unless on (node) vector(1), "fault", "gpu-hot", "", ""
          )
          or vector(time())
          and on () gpu_remediator:clock_events{proof!="", job=""}
          and on () gpu_remediator:stands_out{proof!="", job=""}
          and on () count(group by (check) (gpu_remediator:check{check="rack-hot", fault="", job=""})) == 1
        labels:
          check: gpu-hot
      - alert: GpuHot
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-hot", job=""})
        labels:
          fault: gpu-hot
          severity: warning
        for: 10m
        annotations:
          summary: A GPU runs hot{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#gpu-hot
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
                          gpu_remediator:clock_events{proof="", job=""}
                          unless timestamp(gpu_remediator:clock_events{proof="", job=""}) < scalar(
                            max(timestamp(gpu_remediator:clock_events{proof!="", job=""}))
                          )
                        ) % (2 * 64) >= 64
                      )
                      or max by (node, gpu, uuid) (
                        label_replace(
                          label_join(
                            label_replace(
                              label_join(
                                (
                                  DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_thermal", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 5 < 1e6
                                  or on (namespace) DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_thermal", namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 5 < 1e6
                                  and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
                    (gpu_remediator:node_info{job=""})
                    and on (rack) (
                      gpu_remediator:check{fault="rack-hot", job=""}
                      unless timestamp(gpu_remediator:check{fault="rack-hot", job=""}) < on (check) group_left () max by (check) (
                        timestamp(gpu_remediator:check{fault="", job=""})
                      )
                    )
                  )
                  unless on (node) (
                    gpu_remediator:stands_out{proof="", job=""}
                    unless timestamp(gpu_remediator:stands_out{proof="", job=""}) < scalar(
                      max(timestamp(gpu_remediator:stands_out{proof!="", job=""}))
                    )
                  )
                )
              )
            )
            unless on (node) vector(1), "fault", "gpu-thermal-slowdown", "", ""
          )
          or vector(time())
          and on () gpu_remediator:clock_events{proof!="", job=""}
          and on () gpu_remediator:stands_out{proof!="", job=""}
          and on () count(group by (check) (gpu_remediator:check{check="rack-hot", fault="", job=""})) == 1
        labels:
          check: gpu-thermal-slowdown
      - alert: GpuThermalSlowdown
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-thermal-slowdown", job=""})
        labels:
          fault: gpu-thermal-slowdown
          severity: critical
        for: 3m
        annotations:
          summary: Heat has forced a GPU to halve its clocks{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#gpu-thermal-slowdown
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
                          gpu_remediator:clock_events{proof="", job=""}
                          unless timestamp(gpu_remediator:clock_events{proof="", job=""}) < scalar(
                            max(timestamp(gpu_remediator:clock_events{proof!="", job=""}))
                          )
                        ) % (2 * 128) >= 128
                      )
                      or max by (node, gpu, uuid) (
                        label_replace(
                          label_join(
                            label_replace(
                              label_join(
                                (
                                  DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_power_brake", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 5 < 1e6
                                  or on (namespace) DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_power_brake", namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 5 < 1e6
                                  and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
                    (gpu_remediator:node_info{job=""})
                    and on (rack) (
                      gpu_remediator:check{fault="rack-hot", job=""}
                      unless timestamp(gpu_remediator:check{fault="rack-hot", job=""}) < on (check) group_left () max by (check) (
                        timestamp(gpu_remediator:check{fault="", job=""})
                      )
                    )
                  )
                )
              )
            )
            unless on (node) vector(1), "fault", "gpu-power-brake", "", ""
          )
          or vector(time())
          and on () gpu_remediator:clock_events{proof!="", job=""}
          and on () count(group by (check) (gpu_remediator:check{check="rack-hot", fault="", job=""})) == 1
        labels:
          check: gpu-power-brake
      - alert: GpuPowerBrake
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-power-brake", job=""})
        labels:
          fault: gpu-power-brake
          severity: critical
        for: 3m
        annotations:
          summary: The power supply is braking a GPU{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#gpu-power-brake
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
                          gpu_remediator:clock_events{proof="", job=""}
                          unless timestamp(gpu_remediator:clock_events{proof="", job=""}) < scalar(
                            max(timestamp(gpu_remediator:clock_events{proof!="", job=""}))
                          )
                        ) % (2 * 8) >= 8
                      )
                      or max by (node, gpu, uuid) (
                        label_replace(
                          label_join(
                            label_replace(
                              label_join(
                                (
                                  DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_slowdown", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 5 < 1e6
                                  or on (namespace) DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event="hw_slowdown", namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 5 < 1e6
                                  and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                                ), "any_node", ";", "node", "Hostname", "hostname"
                              ), "node", "$1", "any_node", ";*([^;]+).*"
                            ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
                          ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
                        )
                      )
                    )
                    unless on (node, uuid) (
                      gpu_remediator:check{fault=~"gpu-thermal-slowdown|gpu-power-brake", job=""}
                      unless timestamp(
                        gpu_remediator:check{fault=~"gpu-thermal-slowdown|gpu-power-brake", job=""}
                      ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                    )
                  )
                )
                unless on (node) (
                  (
                    (gpu_remediator:node_info{job=""})
                    and on (rack) (
                      gpu_remediator:check{fault="rack-hot", job=""}
                      unless timestamp(gpu_remediator:check{fault="rack-hot", job=""}) < on (check) group_left () max by (check) (
                        timestamp(gpu_remediator:check{fault="", job=""})
                      )
                    )
                  )
                )
              )
            )
            unless on (node) vector(1), "fault", "gpu-hw-slowdown", "", ""
          )
          or vector(time())
          and on () gpu_remediator:clock_events{proof!="", job=""}
          and on () count(
            group by (check) (
              gpu_remediator:check{check=~"gpu-power-brake|gpu-thermal-slowdown|rack-hot", fault="", job=""}
            )
          ) == 3
        labels:
          check: gpu-hw-slowdown
      - alert: GpuHwSlowdown
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-hw-slowdown", job=""})
        labels:
          fault: gpu-hw-slowdown
          severity: critical
        for: 5m
        annotations:
          summary: A GPU is in hardware slowdown with no stated cause{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#gpu-hw-slowdown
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
                                  DCGM_FI_DEV_GPU_TEMP{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 96 < 125
                                  or DCGM_FI_DEV_GPU_TEMP_CELSIUS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 96 < 125
                                )
                                or on (namespace) (
                                  DCGM_FI_DEV_GPU_TEMP{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 96 < 125
                                  or DCGM_FI_DEV_GPU_TEMP_CELSIUS{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 96 < 125
                                )
                                and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                              )
                              or ((DCGM_FI_DEV_GPU_TEMP{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125 or DCGM_FI_DEV_GPU_TEMP_CELSIUS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125) or on (namespace) (DCGM_FI_DEV_GPU_TEMP{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125 or DCGM_FI_DEV_GPU_TEMP_CELSIUS{namespace!~"gpu-operator|nvidia-gpu-operator|"} >= 85 < 125) and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}) >= on (instance, UUID) group_left () max by (instance, UUID) (
                                (
                                  (
                                    DCGM_FI_DEV_SHUTDOWN_TEMP{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 85 < 125
                                    or DCGM_FI_DEV_GPU_TEMP_SHUTDOWN_CELSIUS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 85 < 125
                                  )
                                  or on (namespace) (
                                    DCGM_FI_DEV_SHUTDOWN_TEMP{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 85 < 125
                                    or DCGM_FI_DEV_GPU_TEMP_SHUTDOWN_CELSIUS{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 85 < 125
                                  )
                                  and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
                    (gpu_remediator:node_info{job=""})
                    and on (rack) (
                      gpu_remediator:check{fault="rack-hot", job=""}
                      unless timestamp(gpu_remediator:check{fault="rack-hot", job=""}) < on (check) group_left () max by (check) (
                        timestamp(gpu_remediator:check{fault="", job=""})
                      )
                    )
                  )
                  unless on (node) (
                    gpu_remediator:stands_out{proof="", job=""}
                    unless timestamp(gpu_remediator:stands_out{proof="", job=""}) < scalar(
                      max(timestamp(gpu_remediator:stands_out{proof!="", job=""}))
                    )
                  )
                )
              )
            )
            unless on (node) vector(1), "fault", "gpu-thermal-trip", "", ""
          )
          or vector(time())
          and on () gpu_remediator:stands_out{proof!="", job=""}
          and on () count(group by (check) (gpu_remediator:check{check="rack-hot", fault="", job=""})) == 1
        labels:
          check: gpu-thermal-trip
      - alert: GpuThermalTrip
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-thermal-trip", job=""})
        labels:
          fault: gpu-thermal-trip
          severity: critical
        for: 1m
        annotations:
          summary: A GPU is about to shut down from heat{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#gpu-thermal-trip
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
                            DCGM_FI_DEV_POWER_USAGE{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 1600 < 1e4
                            or DCGM_FI_DEV_BOARD_POWER_WATTS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 1600 < 1e4
                          )
                          or on (namespace) (
                            DCGM_FI_DEV_POWER_USAGE{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 1600 < 1e4
                            or DCGM_FI_DEV_BOARD_POWER_WATTS{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 1600 < 1e4
                          )
                          and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                        )
                        or abs(
                          (
                            (
                              (
                                DCGM_FI_DEV_POWER_USAGE{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} < 1e4
                                or DCGM_FI_DEV_BOARD_POWER_WATTS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} < 1e4
                              )
                              or on (namespace) (
                                DCGM_FI_DEV_POWER_USAGE{namespace!~"gpu-operator|nvidia-gpu-operator|"} < 1e4
                                or DCGM_FI_DEV_BOARD_POWER_WATTS{namespace!~"gpu-operator|nvidia-gpu-operator|"} < 1e4
                              )
                              and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                            )
                          ) / ((
                            DCGM_FI_DEV_POWER_MGMT_LIMIT{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 0 < 1e4
                            or on (namespace) DCGM_FI_DEV_POWER_MGMT_LIMIT{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 0 < 1e4
                            and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                          )) - (1.15 + 0.2) / 2
                        ) > (1.15 - 0.2) / 2
                        and on (instance, UUID) (
                          (
                            (
                              DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 0.3 <= 1
                              or DCGM_FI_PROF_TENSOR_UTIL_RATIO{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 0.3 <= 1
                            )
                            or on (namespace) (
                              DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 0.3 <= 1
                              or DCGM_FI_PROF_TENSOR_UTIL_RATIO{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 0.3 <= 1
                            )
                            and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-power-abnormal", job=""})
        labels:
          fault: gpu-power-abnormal
          severity: warning
        for: 10m
        annotations:
          summary: A GPU draws abnormal power{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#gpu-power-abnormal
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
                                  gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"74|14[4-9]|150", detail="fatal", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}, "any_node", ";", "node", "Hostname", "hostname"
                                ), "node", "$1", "any_node", ";*([^;]+).*"
                              ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
                            ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
                          )
                        )
                      ) > time() - 600 < time() - 30
                      unless (max by (node, gpu, uuid) (label_replace(label_join(label_replace(label_join(gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"74|14[4-9]|150", detail="fatal", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}, "any_node", ";", "node", "Hostname", "hostname"), "node", "$1", "any_node", ";*([^;]+).*"), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"), "uuid", "$1", "any_uuid", ";*([^;]+).*"))) - 300 <= on (node) group_left () max by (node) (
                        max by (node) (
                          label_replace(
                            label_join(
                              max_over_time(
                                gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"46|48|62|79|95|119|120|140|143|158", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}[1h]
                              ), "any_node", ";", "node", "Hostname", "hostname"
                            ), "node", "$1", "any_node", ";*([^;]+).*"
                          )
                        )
                        or gpu_remediator:node_info{domain!="", job=""} * on (domain) group_left () max by (domain) (
                          max by (node) (
                            label_replace(
                              label_join(
                                max_over_time(
                                  gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"46|48|62|79|95|119|120|140|143|158", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}[1h]
                                ), "any_node", ";", "node", "Hostname", "hostname"
                              ), "node", "$1", "any_node", ";*([^;]+).*"
                            )
                          ) * on (node) group_left (domain) topk by (node) (1, gpu_remediator:node_info{domain!="", job=""})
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
                                ((DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 0 < 1e9 or DCGM_FI_DEV_NVLINK_RECOVERY_FAILED_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 0 < 1e9) or on (namespace) (DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 0 < 1e9 or DCGM_FI_DEV_NVLINK_RECOVERY_FAILED_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 0 < 1e9) and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}) > on (node, Hostname, hostname, instance, UUID, uuid, gpu) group_left () min by (node, Hostname, hostname, instance, UUID, uuid, gpu) (
                                  (
                                    (
                                      min_over_time(
                                        DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[10m]
                                      )
                                      or min_over_time(
                                        DCGM_FI_DEV_NVLINK_RECOVERY_FAILED_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[10m]
                                      )
                                    )
                                    or on (namespace) (
                                      min_over_time(
                                        DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS{namespace!~"gpu-operator|nvidia-gpu-operator|"}[10m]
                                      )
                                      or min_over_time(
                                        DCGM_FI_DEV_NVLINK_RECOVERY_FAILED_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[10m]
                                      )
                                    )
                                    and on (job, instance) last_over_time(
                                      up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[10m]
                                    )
                                  )
                                  or max by (node, Hostname, hostname, instance, UUID, uuid, gpu) (
                                    (
                                      (
                                        last_over_time(
                                          DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[1h] offset 10m
                                        )
                                        or last_over_time(
                                          DCGM_FI_DEV_NVLINK_RECOVERY_FAILED_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[1h] offset 10m
                                        )
                                      )
                                      or on (namespace) (
                                        last_over_time(
                                          DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS{namespace!~"gpu-operator|nvidia-gpu-operator|"}[1h] offset 10m
                                        )
                                        or last_over_time(
                                          DCGM_FI_DEV_NVLINK_RECOVERY_FAILED_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[1h] offset 10m
                                        )
                                      )
                                      and on (job, instance) last_over_time(
                                        up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[1h] offset 10m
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
                        gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}[1h]
                      )
                    )
                    or gpu_remediator:node_info{domain!="", job=""} * on (domain) group_left () max by (domain) (
                      group by (node) (
                        last_over_time(
                          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}[1h]
                        )
                      ) * on (node) group_left (domain) topk by (node) (1, gpu_remediator:node_info{domain!="", job=""})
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
                              DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION{gpu="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[10m]
                            ) < 100
                            or last_over_time(
                              DCGM_FI_DEV_GPU_RECOVERY_ACTION{gpu="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[10m]
                            ) < 100
                          )
                          or on (namespace) (
                            last_over_time(
                              DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION{gpu="0", namespace!~"gpu-operator|nvidia-gpu-operator|"}[10m]
                            ) < 100
                            or last_over_time(
                              DCGM_FI_DEV_GPU_RECOVERY_ACTION{gpu="0", namespace!~"gpu-operator|nvidia-gpu-operator|"}[10m]
                            ) < 100
                          )
                          and on (job, instance) last_over_time(
                            up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[10m]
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
              last_over_time(gpu_remediator:check{fault="nvlink-down", gpu!="", job=""}[5m])
            )
            or ignoring (gpu) (
              max by (fault, node, gpu, uuid) (
                last_over_time(gpu_remediator:check{fault="nvlink-down", job=""}[5m])
              ) > time() - 300
              or max by (fault, node, gpu, uuid) (last_over_time(gpu_remediator:check{fault="nvlink-down", job=""}[5m]))
              unless ignoring (gpu) max by (fault, node, gpu, uuid) (
                last_over_time(gpu_remediator:check{fault="nvlink-down", gpu!="", job=""}[2h])
              )
            )
          )
        labels:
          fault: nvlink-down
          severity: critical
        annotations:
          summary: An NVLink has failed{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#nvlink-down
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
                                DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 0 < 1e9
                              or increase(
                                DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 0 < 1e9
                            )
                            or on (namespace) (
                              increase(
                                DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 0 < 1e9
                              or increase(
                                DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 0 < 1e9
                            )
                            and on (job, instance) last_over_time(
                              up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                            )
                          )
                          or (
                            (
                              increase(
                                DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 0 < 1e9
                              or increase(
                                DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 0 < 1e9
                            )
                            or on (namespace) (
                              increase(
                                DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 0 < 1e9
                              or increase(
                                DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 0 < 1e9
                            )
                            and on (job, instance) last_over_time(
                              up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                            )
                          )
                          or (
                            (
                              increase(
                                DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 0 < 1e9
                              or increase(
                                DCGM_FI_DEV_NVLINK_RECOVERY_SUCCESSFUL_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 0 < 1e9
                            )
                            or on (namespace) (
                              increase(
                                DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 0 < 1e9
                              or increase(
                                DCGM_FI_DEV_NVLINK_RECOVERY_SUCCESSFUL_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 0 < 1e9
                            )
                            and on (job, instance) last_over_time(
                              up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                            )
                          )
                          or (
                            (
                              increase(
                                DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 100 < 1e9
                              or increase(
                                DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 100 < 1e9
                            )
                            or on (namespace) (
                              increase(
                                DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 100 < 1e9
                              or increase(
                                DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 100 < 1e9
                            )
                            and on (job, instance) last_over_time(
                              up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                            )
                          )
                          or (
                            (
                              increase(
                                DCGM_FI_DEV_NVLINK_ERROR_DL_CRC{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 100 < 1e9
                              or increase(
                                DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 100 < 1e9
                            )
                            or on (namespace) (
                              increase(
                                DCGM_FI_DEV_NVLINK_ERROR_DL_CRC{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 100 < 1e9
                              or increase(
                                DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m]
                              ) > 100 < 1e9
                            )
                            and on (job, instance) last_over_time(
                              up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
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
                      gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}[5m]
                    )
                  )
                  or gpu_remediator:node_info{domain!="", job=""} * on (domain) group_left () max by (domain) (
                    group by (node) (
                      last_over_time(
                        gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}[5m]
                      )
                    ) * on (node) group_left (domain) topk by (node) (1, gpu_remediator:node_info{domain!="", job=""})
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
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="nvlink-degraded", job=""})
        labels:
          fault: nvlink-degraded
          severity: warning
        for: 1m
        annotations:
          summary: An NVLink has errors{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#nvlink-degraded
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
                                gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid!="20034", node!="", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                                or gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid="20034", node!="", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                                unless on (node) gpu_remediator_agent_xid_last_timestamp_seconds{xid!~"13|31|43|45|74", node!="", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                              )
                              or (
                                gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid!="20034", node="", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                                or gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid="20034", node="", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                                unless on (node) gpu_remediator_agent_xid_last_timestamp_seconds{xid!~"13|31|43|45|74", node="", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                              ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                            ), "node", "$1", "any_node", ";*([^;]+).*"
                          )
                        )
                      ) > time() - 1800 < time() - 30
                      unless (
                        max by (node) (
                          label_replace(
                            label_join(
                              (
                                gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid!="20034", node!="", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                                or gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid="20034", node!="", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                                unless on (node) gpu_remediator_agent_xid_last_timestamp_seconds{xid!~"13|31|43|45|74", node!="", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                              )
                              or (
                                gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid!="20034", node="", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                                or gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid="20034", node="", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                                unless on (node) gpu_remediator_agent_xid_last_timestamp_seconds{xid!~"13|31|43|45|74", node="", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                              ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                            ), "node", "$1", "any_node", ";*([^;]+).*"
                          )
                        )
                      ) - 300 <= on (node) group_left () max by (node) (max by (node) (
                        label_replace(
                          label_join(
                            max_over_time(
                              gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"46|48|62|79|95|119|120|140|143|158", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}[1h]
                            ), "any_node", ";", "node", "Hostname", "hostname"
                          ), "node", "$1", "any_node", ";*([^;]+).*"
                        )
                      )
                      or gpu_remediator:node_info{domain!="", job=""} * on (domain) group_left () max by (domain) (
                        max by (node) (
                          label_replace(
                            label_join(
                              max_over_time(
                                gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"46|48|62|79|95|119|120|140|143|158", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}[1h]
                              ), "any_node", ";", "node", "Hostname", "hostname"
                            ), "node", "$1", "any_node", ";*([^;]+).*"
                          )
                        ) * on (node) group_left (domain) topk by (node) (1, gpu_remediator:node_info{domain!="", job=""})
                      ))
                    ), "source", "agent", "", ""
                  )
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "nvswitch-fatal", "", ""
          )
          or vector(time())
        labels:
          check: nvswitch-fatal
      - alert: NvswitchFatal
        expr: |-
          max by (fault, node) (last_over_time(gpu_remediator:check{fault="nvswitch-fatal", job=""}[5m]))
        labels:
          fault: nvswitch-fatal
          severity: critical
        annotations:
          summary: An NVSwitch reported a fatal SXid{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#nvswitch-fatal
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
                            gpu_remediator_agent_sxid_last_timestamp_seconds{detail=~"nonfatal|", node!="", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 600
                          )
                          or (
                            gpu_remediator_agent_sxid_last_timestamp_seconds{detail=~"nonfatal|", node="", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 600
                          ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                        ), "node", "$1", "any_node", ";*([^;]+).*"
                      )
                    )
                    or max by (node) (
                      label_replace(
                        label_join(
                          (
                            (
                              changes(
                                DCGM_FI_DEV_NVSWITCH_FATAL_ERRORS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[10m]
                              ) > 0
                              or changes(
                                DCGM_FI_DEV_SXID_FATAL_ERROR{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[10m]
                              ) > 0
                            )
                            or on (namespace) (
                              changes(
                                DCGM_FI_DEV_NVSWITCH_FATAL_ERRORS{namespace!~"gpu-operator|nvidia-gpu-operator|"}[10m]
                              ) > 0
                              or changes(
                                DCGM_FI_DEV_SXID_FATAL_ERROR{namespace!~"gpu-operator|nvidia-gpu-operator|"}[10m]
                              ) > 0
                            )
                            and on (job, instance) last_over_time(
                              up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[10m]
                            )
                          )
                          or (
                            (
                              changes(
                                DCGM_FI_DEV_NVSWITCH_NON_FATAL_ERRORS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[10m]
                              ) > 0
                              or changes(
                                DCGM_FI_DEV_SXID_NON_FATAL_ERROR{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[10m]
                              ) > 0
                            )
                            or on (namespace) (
                              changes(
                                DCGM_FI_DEV_NVSWITCH_NON_FATAL_ERRORS{namespace!~"gpu-operator|nvidia-gpu-operator|"}[10m]
                              ) > 0
                              or changes(
                                DCGM_FI_DEV_SXID_NON_FATAL_ERROR{namespace!~"gpu-operator|nvidia-gpu-operator|"}[10m]
                              ) > 0
                            )
                            and on (job, instance) last_over_time(
                              up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[10m]
                            )
                          ), "any_node", ";", "node", "Hostname", "hostname"
                        ), "node", "$1", "any_node", ";*([^;]+).*"
                      )
                    )
                  )
                  unless on (node) last_over_time(
                    gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}[10m]
                  )
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "nvswitch-errors", "", ""
          )
          or vector(time())
        labels:
          check: nvswitch-errors
      - alert: NvswitchErrors
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="nvswitch-errors", job=""})
        labels:
          fault: nvswitch-errors
          severity: warning
        for: 1m
        annotations:
          summary: An NVSwitch reports errors{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#nvswitch-errors
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node) (
                label_replace(
                  label_join(
                    gpu_remediator_agent_sxid_last_timestamp_seconds{detail="stopped", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 86400
                    or gpu_remediator_agent_message_last_timestamp_seconds{message="switch-failed", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 86400
                    or (
                      gpu_remediator_agent_message_last_timestamp_seconds{message="link-recovery", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 3600
                      or gpu_remediator_agent_message_last_timestamp_seconds{message=~"link-discovery|link-training", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 86400
                      and (
                        gpu_remediator_agent_message_total{message=~"link-discovery|link-training", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} - last_over_time(
                          gpu_remediator_agent_message_total{message=~"link-discovery|link-training", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}[5m] offset 1h
                        ) >= 0
                        or gpu_remediator_agent_message_total{message=~"link-discovery|link-training", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                      ) >= 3
                      or gpu_remediator_agent_sxid_last_timestamp_seconds{detail="fatal", sxid!="20034", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 3600
                      unless on (node) last_over_time(gpu_remediator:check{fault="nvswitch-fatal", job=""}[1h])
                    )
                    unless on (node) max by (node) (
                      group by (node) (
                        last_over_time(
                          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}[1h]
                        )
                      )
                      or gpu_remediator:node_info{domain!="", job=""} * on (domain) group_left () max by (domain) (
                        group by (node) (
                          last_over_time(
                            gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}[1h]
                          )
                        ) * on (node) group_left (domain) topk by (node) (1, gpu_remediator:node_info{domain!="", job=""})
                      )
                    ), "any_node", ";", "node", "Hostname", "hostname"
                  ), "node", "$1", "any_node", ";*([^;]+).*"
                )
              )
            )
            unless on (node) vector(1), "fault", "nvlink-unusable", "", ""
          )
          or vector(time())
        labels:
          check: nvlink-unusable
      - alert: NvlinkUnusable
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="nvlink-unusable", job=""})
        labels:
          fault: nvlink-unusable
          severity: warning
        for: 2m
        annotations:
          summary: The driver cannot bring up NVLinks or an NVSwitch{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#nvlink-unusable
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node, message, pci_bus_id) (
                label_replace(
                  label_join(
                    gpu_remediator_agent_message_last_timestamp_seconds{message=~"adapter-.*", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - 3600, "any_node", ";", "node", "Hostname", "hostname"
                  ), "node", "$1", "any_node", ";*([^;]+).*"
                )
              )
            )
            unless on (node) vector(1), "fault", "adapter-failed", "", ""
          )
          or vector(time())
        labels:
          check: adapter-failed
      - alert: AdapterFailed
        expr: |-
          max by (fault, node, message, pci_bus_id) (gpu_remediator:check{fault="adapter-failed", job=""})
        labels:
          fault: adapter-failed
          severity: warning
        annotations:
          summary: A network adapter's driver reports a failure{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.message }}, message {{ . }}{{ end }}{{ with $labels.pci_bus_id }}, pci_bus_id {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#adapter-failed
      - record: gpu_remediator:fabric_flags
        expr: |-
          max by (node, gpu, uuid) (
            label_replace(
              label_join(
                label_replace(
                  label_join(
                    (
                      (
                        DCGM_FI_DEV_FABRIC_HEALTH_MASK{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} != 426 != 4522 < 2147483632
                        or on (namespace) DCGM_FI_DEV_FABRIC_HEALTH_MASK{namespace!~"gpu-operator|nvidia-gpu-operator|"} != 426 != 4522 < 2147483632
                        and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                      )
                    ) % 16384 != 426 != 384 != 256 != 170 != 128 != 0 != 4522 != 4480 != 4352 != 4266 != 4224 != 4096, "any_node", ";", "node", "Hostname", "hostname"
                  ), "node", "$1", "any_node", ";*([^;]+).*"
                ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
              ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
            )
          )
          or label_replace(vector(0), "proof", "ran", "", "")
      - record: gpu_remediator:fabric_status
        expr: |-
          max by (node, gpu, uuid) (
            label_replace(
              label_join(
                label_replace(
                  label_join(
                    (
                      DCGM_FI_DEV_FABRIC_MANAGER_STATUS{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} != 3 > 0 != 6 < 100
                      or on (namespace) DCGM_FI_DEV_FABRIC_MANAGER_STATUS{namespace!~"gpu-operator|nvidia-gpu-operator|"} != 3 > 0 != 6 < 100
                      and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                    ), "any_node", ";", "node", "Hostname", "hostname"
                  ), "node", "$1", "any_node", ";*([^;]+).*"
                ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
              ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
            )
          )
          or label_replace(vector(0), "proof", "ran", "", "")
      - record: gpu_remediator:fabric_summary
        expr: |-
          max by (node, gpu, uuid) (
            label_replace(
              label_join(
                label_replace(
                  label_join(
                    (
                      DCGM_FI_DEV_FABRIC_HEALTH_SUMMARY{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 1 < 100
                      or on (namespace) DCGM_FI_DEV_FABRIC_HEALTH_SUMMARY{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 1 < 100
                      and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                    ), "any_node", ";", "node", "Hostname", "hostname"
                  ), "node", "$1", "any_node", ";*([^;]+).*"
                ), "any_uuid", ";", "UUID", "uuid", "gpu_uuid"
              ), "uuid", "$1", "any_uuid", ";*([^;]+).*"
            )
          )
          or label_replace(vector(0), "proof", "ran", "", "")
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            max by (domain) (
              (
                count by (domain) (
                  gpu_remediator:node_info{job=""}
                  and on (node) (
                    (
                      (
                        gpu_remediator:fabric_status{proof="", job=""} == 4
                        unless timestamp(gpu_remediator:fabric_status{proof="", job=""}) < scalar(
                          max(timestamp(gpu_remediator:fabric_status{proof!="", job=""}))
                        )
                      )
                      or (
                        gpu_remediator:fabric_summary{proof="", job=""} == 2
                        unless timestamp(gpu_remediator:fabric_summary{proof="", job=""}) < scalar(
                          max(timestamp(gpu_remediator:fabric_summary{proof!="", job=""}))
                        )
                      )
                      or (
                        floor(
                          (
                            gpu_remediator:fabric_flags{proof="", job=""}
                            unless timestamp(gpu_remediator:fabric_flags{proof="", job=""}) < scalar(
                              max(timestamp(gpu_remediator:fabric_flags{proof!="", job=""}))
                            )
                          ) / 16
                        ) % 4
                      ) == 1
                    )
                  )
                ) >= 2 >= count by (domain) (gpu_remediator:node_info{job=""}) * 0.5
              )
              unless on (domain) vector(1)
            ), "fault", "fabric-domain-down", "", ""
          )
          or vector(time())
          and on () gpu_remediator:fabric_status{proof!="", job=""}
          and on () gpu_remediator:fabric_summary{proof!="", job=""}
          and on () gpu_remediator:fabric_flags{proof!="", job=""}
        labels:
          check: fabric-domain-down
      - alert: FabricDomainDown
        expr: |-
          max by (fault, domain) (gpu_remediator:check{fault="fabric-domain-down", job=""})
        labels:
          fault: fabric-domain-down
          severity: warning
        for: 2m
        annotations:
          summary: The fabric of a whole NVLink domain is down{{ with $labels.domain }}, domain {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#fabric-domain-down
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              (
                (
                  max by (node, gpu, uuid) (
                    (
                      (
                        gpu_remediator:fabric_status{proof="", job=""} == 4
                        unless timestamp(gpu_remediator:fabric_status{proof="", job=""}) < scalar(
                          max(timestamp(gpu_remediator:fabric_status{proof!="", job=""}))
                        )
                      )
                      or (
                        gpu_remediator:fabric_summary{proof="", job=""} == 2
                        unless timestamp(gpu_remediator:fabric_summary{proof="", job=""}) < scalar(
                          max(timestamp(gpu_remediator:fabric_summary{proof!="", job=""}))
                        )
                      )
                      or (
                        floor(
                          (
                            gpu_remediator:fabric_flags{proof="", job=""}
                            unless timestamp(gpu_remediator:fabric_flags{proof="", job=""}) < scalar(
                              max(timestamp(gpu_remediator:fabric_flags{proof!="", job=""}))
                            )
                          ) / 16
                        ) % 4
                      ) == 1
                    )
                  )
                )
                unless on (node) (
                  (
                    (gpu_remediator:node_info{job=""})
                    and on (domain) (
                      gpu_remediator:check{fault="fabric-domain-down", job=""}
                      unless timestamp(
                        gpu_remediator:check{fault="fabric-domain-down", job=""}
                      ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                    )
                  )
                  or max by (node) (
                    group by (node) (
                      (
                        gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}
                        unless timestamp(
                          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}
                        ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                      )
                    )
                    or gpu_remediator:node_info{domain!="", job=""} * on (domain) group_left () max by (domain) (
                      group by (node) (
                        (
                          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}
                          unless timestamp(
                            gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}
                          ) < on (check) group_left () max by (check) (timestamp(
                            gpu_remediator:check{fault="", job=""}
                          ))
                        )
                      ) * on (node) group_left (domain) topk by (node) (1, gpu_remediator:node_info{domain!="", job=""})
                    )
                  )
                )
              )
            )
            unless on (node) vector(1), "fault", "fabric-down", "", ""
          )
          or vector(time())
          and on () gpu_remediator:fabric_status{proof!="", job=""}
          and on () gpu_remediator:fabric_summary{proof!="", job=""}
          and on () gpu_remediator:fabric_flags{proof!="", job=""}
          and on () count(
            group by (check) (gpu_remediator:check{check=~"fabric-domain-down|xid", fault="", job=""})
          ) == 2
        labels:
          check: fabric-down
      - alert: FabricDown
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="fabric-down", job=""})
        labels:
          fault: fabric-down
          severity: critical
        for: 5m
        annotations:
          summary: A GPU cannot use the NVSwitch fabric{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#fabric-down
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node, gpu, uuid) (
                (
                  (
                    floor(
                      (
                        gpu_remediator:fabric_flags{proof="", job=""}
                        unless timestamp(gpu_remediator:fabric_flags{proof="", job=""}) < scalar(
                          max(timestamp(gpu_remediator:fabric_flags{proof!="", job=""}))
                        )
                      ) / 1
                    ) % 4
                  ) % 2 == 1
                  or (
                    floor(
                      (
                        gpu_remediator:fabric_flags{proof="", job=""}
                        unless timestamp(gpu_remediator:fabric_flags{proof="", job=""}) < scalar(
                          max(timestamp(gpu_remediator:fabric_flags{proof!="", job=""}))
                        )
                      ) / 4
                    ) % 4
                  ) % 2 == 1
                  or (
                    floor(
                      (
                        gpu_remediator:fabric_flags{proof="", job=""}
                        unless timestamp(gpu_remediator:fabric_flags{proof="", job=""}) < scalar(
                          max(timestamp(gpu_remediator:fabric_flags{proof!="", job=""}))
                        )
                      ) / 64
                    ) % 4
                  ) % 2 == 1
                  or (
                    floor(
                      (
                        gpu_remediator:fabric_flags{proof="", job=""}
                        unless timestamp(gpu_remediator:fabric_flags{proof="", job=""}) < scalar(
                          max(timestamp(gpu_remediator:fabric_flags{proof!="", job=""}))
                        )
                      ) / 16
                    ) % 4
                  ) == 3
                  or (
                    gpu_remediator:fabric_summary{proof="", job=""} >= 3
                    unless timestamp(gpu_remediator:fabric_summary{proof="", job=""}) < scalar(
                      max(timestamp(gpu_remediator:fabric_summary{proof!="", job=""}))
                    )
                  )
                  or (
                    gpu_remediator:fabric_status{proof="", job=""} != 4
                    unless timestamp(gpu_remediator:fabric_status{proof="", job=""}) < scalar(
                      max(timestamp(gpu_remediator:fabric_status{proof!="", job=""}))
                    )
                  )
                  or (
                    gpu_remediator:fabric_flags{proof="", job=""}
                    unless timestamp(gpu_remediator:fabric_flags{proof="", job=""}) < scalar(
                      max(timestamp(gpu_remediator:fabric_flags{proof!="", job=""}))
                    )
                  ) % 4096 >= 512
                  or (
                    gpu_remediator:fabric_flags{proof="", job=""} >= 8192
                    unless timestamp(gpu_remediator:fabric_flags{proof="", job=""}) < scalar(
                      max(timestamp(gpu_remediator:fabric_flags{proof!="", job=""}))
                    )
                  )
                )
                unless on (node) max by (node) (
                  group by (node) (
                    (
                      gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}
                      unless timestamp(
                        gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}
                      ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                    )
                  )
                  or gpu_remediator:node_info{domain!="", job=""} * on (domain) group_left () max by (domain) (
                    group by (node) (
                      (
                        gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}
                        unless timestamp(
                          gpu_remediator:check{fault=~"xid-46|xid-48|xid-62|xid-79|xid-95|xid-119|xid-120|xid-140|xid-143|xid-158", job=""}
                        ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                      )
                    ) * on (node) group_left (domain) topk by (node) (1, gpu_remediator:node_info{domain!="", job=""})
                  )
                )
              )
            )
            unless on (node) vector(1), "fault", "fabric-degraded", "", ""
          )
          or vector(time())
          and on () gpu_remediator:fabric_flags{proof!="", job=""}
          and on () gpu_remediator:fabric_summary{proof!="", job=""}
          and on () gpu_remediator:fabric_status{proof!="", job=""}
          and on () count(group by (check) (gpu_remediator:check{check="xid", fault="", job=""})) == 1
        labels:
          check: fabric-degraded
      - alert: FabricDegraded
        expr: |-
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="fabric-degraded", job=""})
        labels:
          fault: fabric-degraded
          severity: warning
        for: 10m
        annotations:
          summary: A GPU's NVSwitch fabric is degraded{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#fabric-degraded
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
                              DCGM_FI_DEV_PCIE_REPLAY_COUNTER{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                            )
                            or rate(
                              DCGM_FI_DEV_PCIE_REPLAY_TOTAL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                            )
                          )
                          or on (namespace) (
                            rate(DCGM_FI_DEV_PCIE_REPLAY_COUNTER{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m])
                            or rate(DCGM_FI_DEV_PCIE_REPLAY_TOTAL{namespace!~"gpu-operator|nvidia-gpu-operator|"}[5m])
                          )
                          and on (job, instance) last_over_time(
                            up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[5m]
                          )
                        ) * 60 > 31 < 1e6, "any_node", ";", "node", "Hostname", "hostname"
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
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="pcie-replays", job=""})
        labels:
          fault: pcie-replays
          severity: warning
        for: 5m
        annotations:
          summary: A GPU's PCIe link replays many packets{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#pcie-replays
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node, gpu, uuid) (
                label_replace(
                  label_join(
                    label_replace(
                      label_join(
                        (DCGM_FI_DEV_PCIE_LINK_WIDTH{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 0 < 16 or on (namespace) DCGM_FI_DEV_PCIE_LINK_WIDTH{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 0 < 16 and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}) < on (node, Hostname, hostname, instance, modelName) group_left () max by (node, Hostname, hostname, instance, modelName) (
                          (
                            DCGM_FI_DEV_PCIE_LINK_WIDTH{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} <= 32 > 0
                            or on (namespace) DCGM_FI_DEV_PCIE_LINK_WIDTH{namespace!~"gpu-operator|nvidia-gpu-operator|"} <= 32 > 0
                            and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                          )
                          or label_replace(
                            (
                              DCGM_FI_DEV_PCIE_LINK_WIDTH{gpu="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} offset 1h <= 32
                              or on (namespace) DCGM_FI_DEV_PCIE_LINK_WIDTH{gpu="0", namespace!~"gpu-operator|nvidia-gpu-operator|"} offset 1h <= 32
                              and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} offset 1h
                            ), "source", "before", "", ""
                          )
                        )
                        or (DCGM_FI_DEV_PCIE_LINK_GEN{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 0 or on (namespace) DCGM_FI_DEV_PCIE_LINK_GEN{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 0 and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}) < on (node, Hostname, hostname, instance, modelName) group_left () max by (node, Hostname, hostname, instance, modelName) (
                          (
                            DCGM_FI_DEV_PCIE_LINK_GEN{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} < 10
                            or on (namespace) DCGM_FI_DEV_PCIE_LINK_GEN{namespace!~"gpu-operator|nvidia-gpu-operator|"} < 10
                            and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                          )
                        )
                        and on (instance, UUID) (
                          (
                            (
                              DCGM_FI_DEV_GPU_UTIL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 50 <= 100
                              or DCGM_FI_DEV_GPU_UTIL_RATIO{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} * 100 <= 100 > 50 <= 100
                              or DCGM_FI_DEV_GPU_UTIL_RATIO{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 1 > 50 <= 100
                            )
                            or on (namespace) (
                              DCGM_FI_DEV_GPU_UTIL{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 50 <= 100
                              or DCGM_FI_DEV_GPU_UTIL_RATIO{namespace!~"gpu-operator|nvidia-gpu-operator|"} * 100 <= 100 > 50 <= 100
                              or DCGM_FI_DEV_GPU_UTIL_RATIO{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 1 > 50 <= 100
                            )
                            and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="pcie-degraded", job=""})
        labels:
          fault: pcie-degraded
          severity: warning
        for: 10m
        annotations:
          summary: A GPU's PCIe link is narrower or slower than its siblings'{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#pcie-degraded
      - record: gpu_remediator:drops_after_boot
        expr: |-
          max by (node, device, port) (
            label_replace(
              label_join(
                (
                  node_infiniband_link_downed_total{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                  and on (instance) (
                    time() - node_boot_time_seconds{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} >= 300 < 1800
                  )
                )
                or (
                  node_infiniband_link_downed_total{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                  and on (instance) (
                    time() - node_boot_time_seconds{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} >= 300 < 1800
                  )
                ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
              ), "node", "$1", "any_node", ";*([^;]+).*"
            )
          )
          or label_replace(vector(0), "proof", "ran", "", "")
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
                                  node_infiniband_link_downed_total{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                )
                              ) >= 3
                              and stddev_over_time(
                                node_infiniband_link_downed_total{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                              ) > 0
                            )
                            or (
                              floor(
                                increase(
                                  node_infiniband_link_downed_total{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                )
                              ) >= 3
                              and stddev_over_time(
                                node_infiniband_link_downed_total{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                              ) > 0
                            ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                          ), "node", "$1", "any_node", ";*([^;]+).*"
                        )
                      )
                      unless (
                        gpu_remediator:drops_after_boot{proof="", job=""}
                        unless timestamp(gpu_remediator:drops_after_boot{proof="", job=""}) < scalar(
                          max(timestamp(gpu_remediator:drops_after_boot{proof!="", job=""}))
                        )
                      ) - min_over_time(gpu_remediator:drops_after_boot{proof="", job=""}[10m]) < 3
                    )
                  )
                  unless on (node) (
                    max by (node) (
                      label_replace(
                        label_join(
                          (
                            node_boot_time_seconds{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - (300)
                          )
                          or (
                            node_boot_time_seconds{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - (300)
                          ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                        ), "node", "$1", "any_node", ";*([^;]+).*"
                      )
                    )
                    or max by (node) (
                      label_replace(
                        label_join(
                          (
                            node_boot_time_seconds{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - (600)
                          )
                          or (
                            node_boot_time_seconds{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - (600)
                          ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                        ), "node", "$1", "any_node", ";*([^;]+).*"
                      )
                    )
                    and on (node) last_over_time(gpu_remediator:drops_after_boot{proof="", job=""}[10m] offset 5m)
                  )
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "ib-flapping", "", ""
          )
          or vector(time())
          and on () gpu_remediator:drops_after_boot{proof!="", job=""}
        labels:
          check: ib-flapping
      - alert: IbFlapping
        expr: |-
          max by (fault, node, device, port) (gpu_remediator:check{fault="ib-flapping", job=""})
        labels:
          fault: ib-flapping
          severity: critical
        annotations:
          summary: An InfiniBand link keeps dropping{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}{{ with $labels.port }}, port {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#ib-flapping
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
                                      node_infiniband_state_id{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                    ) < 4
                                  )
                                ) / 3 - 1 / count_over_time(node_infiniband_state_id{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m])
                              ) * 600 > 4.096e-6 * 2 ^ 20 * 7
                              and increase(
                                node_infiniband_link_downed_total{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                              ) > 0
                            )
                            or (
                              (
                                (
                                  4 - (
                                    avg_over_time(
                                      node_infiniband_state_id{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                                    ) < 4
                                  )
                                ) / 3 - 1 / count_over_time(node_infiniband_state_id{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m])
                              ) * 600 > 4.096e-6 * 2 ^ 20 * 7
                              and increase(
                                node_infiniband_link_downed_total{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                              ) > 0
                            ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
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
                            node_boot_time_seconds{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - (600 + 300)
                          )
                          or (
                            node_boot_time_seconds{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - (600 + 300)
                          ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                        ), "node", "$1", "any_node", ";*([^;]+).*"
                      )
                    )
                  )
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "ib-downtime", "", ""
          )
          or vector(time())
        labels:
          check: ib-downtime
      - alert: IbDowntime
        expr: |-
          max by (fault, node, device, port) (gpu_remediator:check{fault="ib-downtime", job=""})
        labels:
          fault: ib-downtime
          severity: critical
        annotations:
          summary: An InfiniBand link was down for longer than NCCL waits{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}{{ with $labels.port }}, port {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#ib-downtime
      - record: gpu_remediator:ports_before
        expr: |-
          (
            max by (node, device, port) (
              (
                gpu_remediator:ports_before{proof="", job=""}
                unless timestamp(gpu_remediator:ports_before{proof="", job=""}) < scalar(
                  max(timestamp(gpu_remediator:ports_before{proof!="", job=""}))
                )
              )
              or last_over_time(gpu_remediator:ports_before{proof="", job=""}[1h])
              unless on () gpu_remediator:ports_before{proof!="", job=""}
            )
            unless on (node) count by (node) (max by (node, device, port) ((gpu_remediator:ports_before{proof="", job=""} unless timestamp(gpu_remediator:ports_before{proof="", job=""}) < scalar(max(timestamp(gpu_remediator:ports_before{proof!="", job=""})))) or last_over_time(gpu_remediator:ports_before{proof="", job=""}[1h]) unless on () gpu_remediator:ports_before{proof!="", job=""})) <= count by (node) (
              max by (node, device, port) (
                label_replace(
                  label_join(
                    (
                      node_infiniband_state_id{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 4
                    )
                    or (
                      node_infiniband_state_id{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 4
                    ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                  ), "node", "$1", "any_node", ";*([^;]+).*"
                )
              )
            )
            or on (node) max by (node, device, port) (
              label_replace(
                label_join(
                  (
                    (
                      (
                        node_infiniband_state_id{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 5m
                        or on (instance) node_infiniband_state_id{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 1h
                      ) == 4
                    )
                    unless on (instance) count by (instance) (
                      (
                        (
                          node_infiniband_state_id{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 5m
                          or on (instance) node_infiniband_state_id{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 1h
                        ) == 4
                      )
                    ) <= count by (instance) (node_infiniband_state_id{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 4)
                  )
                  or (
                    (
                      (
                        node_infiniband_state_id{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 5m
                        or on (instance) node_infiniband_state_id{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 1h
                      ) == 4
                    )
                    unless on (instance) count by (instance) (
                      (
                        (
                          node_infiniband_state_id{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 5m
                          or on (instance) node_infiniband_state_id{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 1h
                        ) == 4
                      )
                    ) <= count by (instance) (node_infiniband_state_id{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 4)
                  ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                ), "node", "$1", "any_node", ";*([^;]+).*"
              )
            )
          )
          and on (node) gpu_remediator:gpus_expected{job=""}
          unless on (node) (
            (
              kube_node_created{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - 900
            )
            or gpu_remediator_agent_rdma_ports{job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
          )
          or label_replace(vector(0), "proof", "ran", "", "")
      - record: gpu_remediator:ports_down
        expr: |-
          max by (node, device, port) (
            label_replace(
              label_join(
                (
                  node_infiniband_physical_state_id{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                  and node_infiniband_state_id{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} < 4
                )
                or (
                  node_infiniband_physical_state_id{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                  and node_infiniband_state_id{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} < 4
                ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
              ), "node", "$1", "any_node", ";*([^;]+).*"
            )
          )
          and on (node, device, port) (
            max by (node, device, port) (
              label_replace(
                label_join(
                  (
                    node_infiniband_link_downed_total{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0
                  )
                  or (
                    node_infiniband_link_downed_total{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0
                  ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                ), "node", "$1", "any_node", ";*([^;]+).*"
              )
            )
            or (
              gpu_remediator:ports_before{proof="", job=""}
              unless timestamp(gpu_remediator:ports_before{proof="", job=""}) < scalar(
                max(timestamp(gpu_remediator:ports_before{proof!="", job=""}))
              )
            )
            or last_over_time(gpu_remediator:check{fault="ib-port-down", job=""}[1h])
          )
          or label_replace(vector(0), "proof", "ran", "", "")
          and on () gpu_remediator:ports_before{proof!="", job=""}
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              (
                (
                  (
                    max by (node, device, port) (
                      max by (node, device, port) (
                        gpu_remediator_agent_rdma_problem{problem=~"down|gone", device!~"none", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                      )
                      or max by (node, device, port) (
                        (
                          gpu_remediator:check{fault="ib-port-down", job=""}
                          unless timestamp(
                            gpu_remediator:check{fault="ib-port-down", job=""}
                          ) < on (check) group_left () max by (check) (timestamp(
                            gpu_remediator:check{fault="", job=""}
                          ))
                        )
                      )
                      and on (node) (
                        last_over_time(
                          gpu_remediator_agent_rdma_problem{problem=~"down|gone", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}[1h]
                        )
                        unless on (node) gpu_remediator_agent_rdma_ports{job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                      )
                      or (
                        gpu_remediator:ports_down{device!~"none", proof="", job=""} != 3
                        unless timestamp(gpu_remediator:ports_down{device!~"none", proof="", job=""}) < scalar(
                          max(timestamp(gpu_remediator:ports_down{proof!="", job=""}))
                        )
                      )
                      or (
                        gpu_remediator:ports_down{device!~"none", proof="", job=""}
                        unless timestamp(gpu_remediator:ports_down{device!~"none", proof="", job=""}) < scalar(
                          max(timestamp(gpu_remediator:ports_down{proof!="", job=""}))
                        )
                      )
                      and on (node, device, port) (
                        (
                          (
                            gpu_remediator:ports_before{proof="", job=""}
                            unless timestamp(gpu_remediator:ports_before{proof="", job=""}) < scalar(
                              max(timestamp(gpu_remediator:ports_before{proof!="", job=""}))
                            )
                          )
                          unless gpu_remediator:ports_before{proof="", job=""} offset 1h
                        )
                        and on (node) max by (node) (
                          label_replace(
                            label_join(
                              (
                                (
                                  node_network_carrier{device=~"(en|eth|bond|rdma|roce).*", node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                                  and on (instance, device) node_network_flags{device=~"(en|eth|bond|rdma|roce).*", node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} % 2 == 1
                                )
                                and on (instance, device) last_over_time(
                                  (
                                    node_network_carrier{device=~"(en|eth|bond|rdma|roce).*", node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 1
                                  )[1h:10m]
                                )
                              )
                              or (
                                (
                                  node_network_carrier{device=~"(en|eth|bond|rdma|roce).*", node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                                  and on (instance, device) node_network_flags{device=~"(en|eth|bond|rdma|roce).*", node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} % 2 == 1
                                )
                                and on (instance, device) last_over_time(
                                  (
                                    node_network_carrier{device=~"(en|eth|bond|rdma|roce).*", node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 1
                                  )[1h:10m]
                                )
                              ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                            ), "node", "$1", "any_node", ";*([^;]+).*"
                          )
                        )
                        or last_over_time(gpu_remediator:check{fault="ib-port-down", job=""}[1h])
                        and on (node) max by (node) (
                          label_replace(
                            label_join(
                              (
                                (
                                  node_network_carrier{device=~"(en|eth|bond|rdma|roce).*", node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                                  and on (instance, device) node_network_flags{device=~"(en|eth|bond|rdma|roce).*", node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} % 2 == 1
                                )
                              )
                              or (
                                (
                                  node_network_carrier{device=~"(en|eth|bond|rdma|roce).*", node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                                  and on (instance, device) node_network_flags{device=~"(en|eth|bond|rdma|roce).*", node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} % 2 == 1
                                )
                              ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                            ), "node", "$1", "any_node", ";*([^;]+).*"
                          )
                        )
                      )
                    )
                  )
                  unless on (node) (
                    (
                      max by (node) (
                        label_replace(
                          label_join(
                            (
                              node_boot_time_seconds{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - (600)
                            )
                            or (
                              node_boot_time_seconds{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - (600)
                            ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                          ), "node", "$1", "any_node", ";*([^;]+).*"
                        )
                      )
                      or gpu_remediator_agent_boot_time_seconds{job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - (600)
                    )
                  )
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "ib-port-down", "", ""
          )
          or vector(time())
          and on () gpu_remediator:ports_down{proof!="", job=""}
          and on () gpu_remediator:ports_before{proof!="", job=""}
        labels:
          check: ib-port-down
      - alert: IbPortDown
        expr: |-
          max by (fault, node, device, port) (gpu_remediator:check{fault="ib-port-down", job=""})
        labels:
          fault: ib-port-down
          severity: critical
        for: 2m
        annotations:
          summary: An RDMA port that has been up is down or gone{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}{{ with $labels.port }}, port {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#ib-port-down
      - record: gpu_remediator:rates_before
        expr: |-
          (
            (
              max by (node, device, port) (
                (
                  gpu_remediator:rates_before{proof="", job=""}
                  unless timestamp(gpu_remediator:rates_before{proof="", job=""}) < scalar(
                    max(timestamp(gpu_remediator:rates_before{proof!="", job=""}))
                  )
                )
                or last_over_time(gpu_remediator:rates_before{proof="", job=""}[1h])
                unless on () gpu_remediator:rates_before{proof!="", job=""}
              )
              or max by (node, device, port) (
                label_replace(
                  label_join(
                    (
                      node_infiniband_rate_bytes_per_second{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 5m
                      unless node_infiniband_state_id{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 5m != 4
                    )
                    or (
                      node_infiniband_rate_bytes_per_second{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 5m
                      unless node_infiniband_state_id{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 5m != 4
                    ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                  ), "node", "$1", "any_node", ";*([^;]+).*"
                )
              )
            ) > on (node, device, port) group_left (source) ( (
              gpu_remediator:ports_down{proof="", job=""}
              unless timestamp(gpu_remediator:ports_down{proof="", job=""}) < scalar(
                max(timestamp(gpu_remediator:ports_down{proof!="", job=""}))
              )
            ) * 0
            or on (node, device, port) label_replace(
              max by (node, device, port) (
                label_replace(
                  label_join(
                    (
                      node_infiniband_rate_bytes_per_second{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                    )
                    or (
                      node_infiniband_rate_bytes_per_second{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                    ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                  ), "node", "$1", "any_node", ";*([^;]+).*"
                )
              ), "source", "slow", "", ""
            )
            or on (node, device, port) label_replace(
              (
                gpu_remediator:ports_before{proof="", job=""}
                unless timestamp(gpu_remediator:ports_before{proof="", job=""}) < scalar(
                  max(timestamp(gpu_remediator:ports_before{proof!="", job=""}))
                )
              ) * 0, "source", "away", "", ""
            ))
          )
          and on (node) gpu_remediator:gpus_expected{job=""}
          unless on (node) (
            (
              kube_node_created{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - 900
            )
            or gpu_remediator_agent_rdma_ports{job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
          )
          or label_replace(vector(0), "proof", "ran", "", "")
          and on () gpu_remediator:ports_down{proof!="", job=""}
          and on () gpu_remediator:ports_before{proof!="", job=""}
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              (
                (
                  (
                    max by (node, device, port) (
                      max by (node, device, port) (
                        gpu_remediator_agent_rdma_problem{problem=~"no-driver|not-active|switched-off", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                      )
                      or (
                        gpu_remediator:rates_before{source="away", proof="", job=""}
                        unless timestamp(gpu_remediator:rates_before{source="away", proof="", job=""}) < scalar(
                          max(timestamp(gpu_remediator:rates_before{proof!="", job=""}))
                        )
                      )
                      and on (node) max by (node) (
                        label_replace(
                          label_join(
                            (
                              node_boot_time_seconds{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                            )
                            or (
                              node_boot_time_seconds{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                            ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                          ), "node", "$1", "any_node", ";*([^;]+).*"
                        )
                      )
                      or (
                        gpu_remediator:ports_down{proof="", job=""} == 3
                        unless timestamp(gpu_remediator:ports_down{proof="", job=""}) < scalar(
                          max(timestamp(gpu_remediator:ports_down{proof!="", job=""}))
                        )
                      )
                      and (
                        gpu_remediator:ports_before{proof="", job=""}
                        unless timestamp(gpu_remediator:ports_before{proof="", job=""}) < scalar(
                          max(timestamp(gpu_remediator:ports_before{proof!="", job=""}))
                        )
                      )
                      unless on (node) max by (node) (
                        label_replace(
                          label_join(
                            (
                              (
                                node_network_flags{device=~"(en|eth|bond|rdma|roce).*", node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} % 2 == 0
                                or node_network_carrier{device=~"ib.*", node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                              )
                              and on (instance, device) node_network_carrier_up_changes_total{device=~"(en|eth|bond|rdma|roce|ib).*", node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0
                            )
                            or (
                              (
                                node_network_flags{device=~"(en|eth|bond|rdma|roce).*", node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} % 2 == 0
                                or node_network_carrier{device=~"ib.*", node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                              )
                              and on (instance, device) node_network_carrier_up_changes_total{device=~"(en|eth|bond|rdma|roce|ib).*", node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0
                            ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                          ), "node", "$1", "any_node", ";*([^;]+).*"
                        )
                      )
                      unless on (node, device, port) (
                        gpu_remediator:check{fault="ib-port-down", job=""}
                        unless timestamp(
                          gpu_remediator:check{fault="ib-port-down", job=""}
                        ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                      )
                    )
                  )
                  unless on (node) (
                    (
                      max by (node) (
                        label_replace(
                          label_join(
                            (
                              node_boot_time_seconds{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - (600)
                            )
                            or (
                              node_boot_time_seconds{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > time() - (600)
                            ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                          ), "node", "$1", "any_node", ";*([^;]+).*"
                        )
                      )
                      or gpu_remediator_agent_boot_time_seconds{job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"} > time() - (600)
                    )
                  )
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "ib-port-missing", "", ""
          )
          or vector(time())
          and on () gpu_remediator:rates_before{proof!="", job=""}
          and on () gpu_remediator:ports_down{proof!="", job=""}
          and on () gpu_remediator:ports_before{proof!="", job=""}
          and on () count(group by (check) (gpu_remediator:check{check="ib-port-down", fault="", job=""})) == 1
        labels:
          check: ib-port-missing
      - alert: IbPortMissing
        expr: |-
          max by (fault, node, device, port) (gpu_remediator:check{fault="ib-port-missing", job=""})
        labels:
          fault: ib-port-missing
          severity: warning
        for: 5m
        annotations:
          summary: An RDMA port that has been up is disabled, inactive or no longer listed{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}{{ with $labels.port }}, port {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#ib-port-missing
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              (
                max by (node, device, port) (
                  max by (node, device, port) (
                    gpu_remediator_agent_rdma_problem{problem=~"slow", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                  )
                  or max by (node, device, port) (
                    (
                      gpu_remediator:rates_before{source="slow", proof="", job=""}
                      unless timestamp(gpu_remediator:rates_before{source="slow", proof="", job=""}) < scalar(
                        max(timestamp(gpu_remediator:rates_before{proof!="", job=""}))
                      )
                    )
                  )
                  or max by (node, device, port) (
                    label_replace(
                      label_join(
                        (
                          increase(
                            node_infiniband_symbol_error_total{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                          ) > 100
                          or increase(
                            node_infiniband_port_errors_received_total{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                          ) > 100
                        )
                        or (
                          increase(
                            node_infiniband_symbol_error_total{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                          ) > 100
                          or increase(
                            node_infiniband_port_errors_received_total{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                          ) > 100
                        ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                      ), "node", "$1", "any_node", ";*([^;]+).*"
                    )
                  )
                  or max by (node, device, port) (
                    label_replace(
                      label_join(
                        (
                          node_infiniband_rate_bytes_per_second{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0 < node_infiniband_rate_bytes_per_second{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 1d
                        )
                        or (
                          node_infiniband_rate_bytes_per_second{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0 < node_infiniband_rate_bytes_per_second{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 1d
                        ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                      ), "node", "$1", "any_node", ";*([^;]+).*"
                    )
                  )
                  unless (
                    gpu_remediator:ports_down{proof="", job=""}
                    unless timestamp(gpu_remediator:ports_down{proof="", job=""}) < scalar(
                      max(timestamp(gpu_remediator:ports_down{proof!="", job=""}))
                    )
                  )
                  unless on (node) gpu_remediator_agent_rdma_ports{job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "ib-degraded", "", ""
          )
          or vector(time())
          and on () gpu_remediator:rates_before{proof!="", job=""}
          and on () gpu_remediator:ports_down{proof!="", job=""}
        labels:
          check: ib-degraded
      - alert: IbDegraded
        expr: |-
          max by (fault, node, device, port) (gpu_remediator:check{fault="ib-degraded", job=""})
        labels:
          fault: ib-degraded
          severity: warning
        for: 5m
        annotations:
          summary: An RDMA link has errors or a lower rate{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}{{ with $labels.port }}, port {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#ib-degraded
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              (
                max by (node, device, port) (
                  max by (node, device, port) (
                    gpu_remediator_agent_rdma_problem{problem=~"pcie", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                  )
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "ib-pcie-degraded", "", ""
          )
          or vector(time())
        labels:
          check: ib-pcie-degraded
      - alert: IbPcieDegraded
        expr: |-
          max by (fault, node, device, port) (gpu_remediator:check{fault="ib-pcie-degraded", job=""})
        labels:
          fault: ib-pcie-degraded
          severity: warning
        for: 5m
        annotations:
          summary: An RDMA adapter's PCIe link is narrower or slower than it should be{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}{{ with $labels.port }}, port {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#ib-pcie-degraded
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              (
                max by (node, device, port) (
                  max by (node, device, port) (
                    gpu_remediator_agent_rdma_problem{problem=~"no-gid|gid-index", job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                  )
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "ib-gid-wrong", "", ""
          )
          or vector(time())
        labels:
          check: ib-gid-wrong
      - alert: IbGidWrong
        expr: |-
          max by (fault, node, device, port) (gpu_remediator:check{fault="ib-gid-wrong", job=""})
        labels:
          fault: ib-gid-wrong
          severity: warning
        for: 10m
        annotations:
          summary: A RoCE port has lost its GID, or has it at another index{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}{{ with $labels.port }}, port {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#ib-gid-wrong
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
                          node_edac_uncorrectable_errors_total{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > min_over_time(
                            node_edac_uncorrectable_errors_total{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[5m]
                          ), "source", "counter", "", ""
                        )
                      )
                      or (
                        label_replace(
                          node_edac_uncorrectable_errors_total{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > min_over_time(
                            node_edac_uncorrectable_errors_total{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[5m]
                          ), "source", "counter", "", ""
                        )
                      ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                    ), "node", "$1", "any_node", ";*([^;]+).*"
                  )
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "host-memory-failed", "", ""
          )
          or vector(time())
        labels:
          check: host-memory-failed
      - alert: HostMemoryFailed
        expr: |-
          max by (fault, node) (last_over_time(gpu_remediator:check{fault="host-memory-failed", job=""}[5m]))
        labels:
          fault: host-memory-failed
          severity: critical
        annotations:
          summary: New uncorrectable error in host memory{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#host-memory-failed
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
                          node_edac_correctable_errors_total{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                        ) > 100
                      )
                      or (
                        increase(
                          node_edac_correctable_errors_total{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                        ) > 100
                      ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                    ), "node", "$1", "any_node", ";*([^;]+).*"
                  )
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "host-memory-errors", "", ""
          )
          or vector(time())
        labels:
          check: host-memory-errors
      - alert: HostMemoryErrors
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="host-memory-errors", job=""})
        labels:
          fault: host-memory-errors
          severity: warning
        annotations:
          summary: Correctable errors in host memory are spiking{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#host-memory-errors
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              (
                max by (node, device) (
                  label_replace(
                    label_join(
                      (
                        node_nvme_info{state="dead", node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                      )
                      or (
                        node_nvme_info{state="dead", node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                      ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                    ), "node", "$1", "any_node", ";*([^;]+).*"
                  )
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "disk-failed", "", ""
          )
          or vector(time())
        labels:
          check: disk-failed
      - alert: DiskFailed
        expr: |-
          max by (fault, node, device) (gpu_remediator:check{fault="disk-failed", job=""})
        labels:
          fault: disk-failed
          severity: critical
        for: 2m
        annotations:
          summary: An NVMe disk has failed{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#disk-failed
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
                          node_filesystem_readonly{mountpoint=~"/|/var|/var/lib/(kubelet|containerd|docker)", fstype=~"ext4|xfs|btrfs", node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 1
                          and min_over_time(
                            node_filesystem_readonly{mountpoint=~"/|/var|/var/lib/(kubelet|containerd|docker)", fstype=~"ext4|xfs|btrfs", node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[5m]
                          ) == 0, "source", "gauge", "", ""
                        )
                      )
                      or (
                        label_replace(
                          node_filesystem_readonly{mountpoint=~"/|/var|/var/lib/(kubelet|containerd|docker)", fstype=~"ext4|xfs|btrfs", node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 1
                          and min_over_time(
                            node_filesystem_readonly{mountpoint=~"/|/var|/var/lib/(kubelet|containerd|docker)", fstype=~"ext4|xfs|btrfs", node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[5m]
                          ) == 0, "source", "gauge", "", ""
                        )
                      ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                    ), "node", "$1", "any_node", ";*([^;]+).*"
                  )
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "disk-read-only", "", ""
          )
          or vector(time())
        labels:
          check: disk-read-only
      - alert: DiskReadOnly
        expr: |-
          max by (fault, node) (last_over_time(gpu_remediator:check{fault="disk-read-only", job=""}[5m]))
        labels:
          fault: disk-read-only
          severity: critical
        annotations:
          summary: A system disk has turned read-only{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#disk-read-only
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
                          node_network_receive_errs_total{device=~"(en|bond|eth|rdma|roce).*", node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                        ) > 100
                        or floor(
                          increase(
                            node_network_carrier_down_changes_total{device=~"(en|bond|eth|rdma|roce).*", node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                          )
                        ) >= 3
                      )
                      or (
                        increase(
                          node_network_receive_errs_total{device=~"(en|bond|eth|rdma|roce).*", node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                        ) > 100
                        or floor(
                          increase(
                            node_network_carrier_down_changes_total{device=~"(en|bond|eth|rdma|roce).*", node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[10m]
                          )
                        ) >= 3
                      ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                    ), "node", "$1", "any_node", ";*([^;]+).*"
                  )
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "nic-faulty", "", ""
          )
          or vector(time())
        labels:
          check: nic-faulty
      - alert: NicFaulty
        expr: |-
          max by (fault, node, device) (gpu_remediator:check{fault="nic-faulty", job=""})
        labels:
          fault: nic-faulty
          severity: warning
        for: 2m
        annotations:
          summary: A network interface has errors or loses its carrier{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.device }}, device {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#nic-faulty
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              (
                max by (node) (
                  label_replace(
                    label_join(
                      (
                        ipmi_sensor_state{type="Power Supply", node!="", job=~"ipmi-exporter|prometheus-ipmi-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 2
                      )
                      or (
                        ipmi_sensor_state{type="Power Supply", node="", job=~"ipmi-exporter|prometheus-ipmi-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 2
                      ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                    ), "node", "$1", "any_node", ";*([^;]+).*"
                  )
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "psu-failed", "", ""
          )
          or vector(time())
        labels:
          check: psu-failed
      - alert: PsuFailed
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="psu-failed", job=""})
        labels:
          fault: psu-failed
          severity: warning
        for: 2m
        annotations:
          summary: The BMC reports a failed power supply{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#psu-failed
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              (
                max by (node, sensor) (
                  max by (node, sensor) (
                    label_replace(
                      label_join(
                        (
                          label_join(
                            ipmi_fan_speed_state{node!="", job=~"ipmi-exporter|prometheus-ipmi-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0
                            or ipmi_sensor_state{type="Fan", node!="", job=~"ipmi-exporter|prometheus-ipmi-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0, "sensor", "", "name"
                          )
                        )
                        or (
                          label_join(
                            ipmi_fan_speed_state{node="", job=~"ipmi-exporter|prometheus-ipmi-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0
                            or ipmi_sensor_state{type="Fan", node="", job=~"ipmi-exporter|prometheus-ipmi-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0, "sensor", "", "name"
                          )
                        ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                      ), "node", "$1", "any_node", ";*([^;]+).*"
                    )
                  )
                  or max by (node, sensor) (
                    label_replace(
                      label_join(
                        (
                          label_join(
                            (
                              node_hwmon_fan_rpm{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                              or node_hwmon_fan_rpm{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} < node_hwmon_fan_min_rpm{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                              or node_hwmon_fan_alarm{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 1
                              or node_hwmon_fan_fault{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 1
                            )
                            and on (instance, chip, sensor) (
                              node_hwmon_fan_rpm{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0
                              or node_hwmon_fan_rpm{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 15m > 0
                            ), "sensor", "/", "chip", "sensor"
                          )
                        )
                        or (
                          label_join(
                            (
                              node_hwmon_fan_rpm{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                              or node_hwmon_fan_rpm{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} < node_hwmon_fan_min_rpm{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                              or node_hwmon_fan_alarm{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 1
                              or node_hwmon_fan_fault{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 1
                            )
                            and on (instance, chip, sensor) (
                              node_hwmon_fan_rpm{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} > 0
                              or node_hwmon_fan_rpm{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} offset 15m > 0
                            ), "sensor", "/", "chip", "sensor"
                          )
                        ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                      ), "node", "$1", "any_node", ";*([^;]+).*"
                    )
                  )
                  or max by (node, sensor) (
                    label_replace(
                      label_join(
                        (
                          label_join(
                            (
                              node_hwmon_fan_rpm{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                              or node_hwmon_fan_rpm{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} < node_hwmon_fan_min_rpm{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                              or node_hwmon_fan_alarm{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 1
                              or node_hwmon_fan_fault{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 1
                            ), "sensor", "/", "chip", "sensor"
                          )
                        )
                        or (
                          label_join(
                            (
                              node_hwmon_fan_rpm{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                              or node_hwmon_fan_rpm{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} < node_hwmon_fan_min_rpm{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                              or node_hwmon_fan_alarm{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 1
                              or node_hwmon_fan_fault{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 1
                            ), "sensor", "/", "chip", "sensor"
                          )
                        ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                      ), "node", "$1", "any_node", ";*([^;]+).*"
                    )
                  )
                  and on (node, sensor) last_over_time(gpu_remediator:check{fault="fan-failed", job=""}[1h])
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
              )
            )
            unless on (node) vector(1), "fault", "fan-failed", "", ""
          )
          or vector(time())
        labels:
          check: fan-failed
      - alert: FanFailed
        expr: |-
          max by (fault, node, sensor) (gpu_remediator:check{fault="fan-failed", job=""})
        labels:
          fault: fan-failed
          severity: warning
        for: 5m
        annotations:
          summary: A fan has failed{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.sensor }}, sensor {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#fan-failed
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
                          (label_replace(label_replace(label_replace(label_replace(label_join(bottomk by (modelName, exported_namespace, exported_pod, namespace, pod) (1, ((DCGM_FI_DEV_SM_CLOCK{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} or DCGM_FI_DEV_SM_CLOCK_HERTZ{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} / 1e6) or on (namespace) (DCGM_FI_DEV_SM_CLOCK{namespace!~"gpu-operator|nvidia-gpu-operator|"} or DCGM_FI_DEV_SM_CLOCK_HERTZ{namespace!~"gpu-operator|nvidia-gpu-operator|"} / 1e6) and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"})), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"), "namespace", "$1", "any_pod", "/*([^/]+)/.*"), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"), "workload", "", "workload", ".*dcgm-exporter.*") unless on (workload) vector(1)) < on (modelName, namespace, workload) group_left () 0.8 * (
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
                                                DCGM_FI_DEV_SM_CLOCK{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} < 1e4
                                                or DCGM_FI_DEV_SM_CLOCK_HERTZ{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} / 1e6 < 1e4
                                              )
                                              or on (namespace) (
                                                DCGM_FI_DEV_SM_CLOCK{namespace!~"gpu-operator|nvidia-gpu-operator|"} < 1e4
                                                or DCGM_FI_DEV_SM_CLOCK_HERTZ{namespace!~"gpu-operator|nvidia-gpu-operator|"} / 1e6 < 1e4
                                              )
                                              and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
                          or ((DCGM_FI_DEV_SM_CLOCK{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} or DCGM_FI_DEV_SM_CLOCK_HERTZ{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} / 1e6) or on (namespace) (DCGM_FI_DEV_SM_CLOCK{namespace!~"gpu-operator|nvidia-gpu-operator|"} or DCGM_FI_DEV_SM_CLOCK_HERTZ{namespace!~"gpu-operator|nvidia-gpu-operator|"} / 1e6) and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}) < on (UUID) group_left () 0.6 * max by (UUID) (
                            (
                              (
                                DCGM_FI_DEV_SM_CLOCK{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} offset 1d < 1e4
                                or DCGM_FI_DEV_SM_CLOCK_HERTZ{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} offset 1d / 1e6 < 1e4
                              )
                              or on (namespace) (
                                DCGM_FI_DEV_SM_CLOCK{namespace!~"gpu-operator|nvidia-gpu-operator|"} offset 1d < 1e4
                                or DCGM_FI_DEV_SM_CLOCK_HERTZ{namespace!~"gpu-operator|nvidia-gpu-operator|"} offset 1d / 1e6 < 1e4
                              )
                              and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} offset 1d
                            )
                          )
                        )
                        and on (instance, UUID) (
                          (
                            (
                              DCGM_FI_DEV_GPU_UTIL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 90 <= 100
                              or DCGM_FI_DEV_GPU_UTIL_RATIO{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} * 100 <= 100 > 90 <= 100
                              or DCGM_FI_DEV_GPU_UTIL_RATIO{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 1 > 90 <= 100
                            )
                            or on (namespace) (
                              DCGM_FI_DEV_GPU_UTIL{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 90 <= 100
                              or DCGM_FI_DEV_GPU_UTIL_RATIO{namespace!~"gpu-operator|nvidia-gpu-operator|"} * 100 <= 100 > 90 <= 100
                              or DCGM_FI_DEV_GPU_UTIL_RATIO{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 1 > 90 <= 100
                            )
                            and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
          max by (fault, node, gpu, uuid) (gpu_remediator:check{fault="gpu-slow", job=""})
        labels:
          fault: gpu-slow
          severity: warning
        for: 15m
        annotations:
          summary: A busy GPU runs slower than its peers or than it used to{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#gpu-slow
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
                                    ) (training_step_duration_seconds), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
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
                                          DCGM_FI_DEV_FB_USED{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                                          or DCGM_FI_DEV_FB_USED_BYTES{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} / 1048576
                                        )
                                        or on (namespace) (
                                          DCGM_FI_DEV_FB_USED{namespace!~"gpu-operator|nvidia-gpu-operator|"}
                                          or DCGM_FI_DEV_FB_USED_BYTES{namespace!~"gpu-operator|nvidia-gpu-operator|"} / 1048576
                                        )
                                        and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
                                  ) (training_step_duration_seconds > 0), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
                                ), "namespace", "$1", "any_pod", "/*([^/]+)/.*"
                              ), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*"
                            ), "workload", "$1", "pod", "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"
                          ), "workload", "", "workload", ".*dcgm-exporter.*"
                        )
                        unless on (workload) vector(1)
                      ), "any_node", ";", "node", "Hostname", "hostname"
                    ), "node", "$1", "any_node", ";*([^;]+).*"
                  )
                )) > 1.2
              )
            )
            unless on (node) vector(1), "fault", "straggler", "", ""
          )
          or vector(time())
        labels:
          check: straggler
      - alert: Straggler
        expr: |-
          max by (fault, node, namespace, workload) (gpu_remediator:check{fault="straggler", job=""})
        labels:
          fault: straggler
          severity: warning
        for: 10m
        annotations:
          summary: A node's steps take longer than its job's{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#straggler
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
                                  max by (
                                    node, Hostname, hostname, exported_namespace, exported_pod, namespace, pod
                                  ) (increase(nccl_watchdog_timeouts_total[10m]) > 0), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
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
          max by (fault, namespace, workload) (gpu_remediator:check{fault="job-stalled", job=""})
        labels:
          fault: job-stalled
          severity: warning
        annotations:
          summary: A job's NCCL watchdog timed out{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#job-stalled
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node, namespace, workload) (
                (
                  (
                    gpu_remediator:check{fault="straggler", job=""}
                    unless timestamp(gpu_remediator:check{fault="straggler", job=""}) < on (check) group_left () max by (check) (
                      timestamp(gpu_remediator:check{fault="", job=""})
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
                                      ) (nccl_watchdog_timeouts_total), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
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
                                            DCGM_FI_DEV_FB_USED{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                                            or DCGM_FI_DEV_FB_USED_BYTES{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} / 1048576
                                          )
                                          or on (namespace) (
                                            DCGM_FI_DEV_FB_USED{namespace!~"gpu-operator|nvidia-gpu-operator|"}
                                            or DCGM_FI_DEV_FB_USED_BYTES{namespace!~"gpu-operator|nvidia-gpu-operator|"} / 1048576
                                          )
                                          and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
                    gpu_remediator:check{fault="job-stalled", job=""}
                    unless timestamp(
                      gpu_remediator:check{fault="job-stalled", job=""}
                    ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                  )
                )
                and on (node) (
                  (
                    gpu_remediator:clock_events{proof="", job=""}
                    unless timestamp(gpu_remediator:clock_events{proof="", job=""}) < scalar(
                      max(timestamp(gpu_remediator:clock_events{proof!="", job=""}))
                    )
                  )
                  or (
                    gpu_remediator:check{fault=~"gpu-hot|gpu-thermal-slowdown|gpu-power-brake|gpu-hw-slowdown", job=""}
                    unless timestamp(
                      gpu_remediator:check{fault=~"gpu-hot|gpu-thermal-slowdown|gpu-power-brake|gpu-hw-slowdown", job=""}
                    ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                  )
                  or (
                    (gpu_remediator:node_info{job=""})
                    and on (rack) (
                      gpu_remediator:check{fault="rack-hot", job=""}
                      unless timestamp(gpu_remediator:check{fault="rack-hot", job=""}) < on (check) group_left () max by (check) (
                        timestamp(gpu_remediator:check{fault="", job=""})
                      )
                    )
                  )
                )
              )
            )
            unless on (node) vector(1), "fault", "straggler-hot", "", ""
          )
          or vector(time())
          and on () gpu_remediator:clock_events{proof!="", job=""}
          and on () count(
            group by (check) (
              gpu_remediator:check{check=~"gpu-hot|gpu-hw-slowdown|gpu-power-brake|gpu-thermal-slowdown|job-stalled|rack-hot|straggler", fault="", job=""}
            )
          ) == 7
        labels:
          check: straggler-hot
      - alert: StragglerHot
        expr: |-
          max by (fault, node, namespace, workload) (gpu_remediator:check{fault="straggler-hot", job=""})
        labels:
          fault: straggler-hot
          severity: warning
        for: 2m
        annotations:
          summary: Heat on this node holds its job back{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#straggler-hot
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node, namespace, workload) (
                (
                  (
                    gpu_remediator:check{fault="straggler", job=""}
                    unless timestamp(gpu_remediator:check{fault="straggler", job=""}) < on (check) group_left () max by (check) (
                      timestamp(gpu_remediator:check{fault="", job=""})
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
                                      ) (nccl_watchdog_timeouts_total), "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"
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
                                            DCGM_FI_DEV_FB_USED{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                                            or DCGM_FI_DEV_FB_USED_BYTES{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} / 1048576
                                          )
                                          or on (namespace) (
                                            DCGM_FI_DEV_FB_USED{namespace!~"gpu-operator|nvidia-gpu-operator|"}
                                            or DCGM_FI_DEV_FB_USED_BYTES{namespace!~"gpu-operator|nvidia-gpu-operator|"} / 1048576
                                          )
                                          and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
                    gpu_remediator:check{fault="job-stalled", job=""}
                    unless timestamp(
                      gpu_remediator:check{fault="job-stalled", job=""}
                    ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                  )
                )
                and on (node) (
                  gpu_remediator:check{fault=~"nvlink-degraded|nvlink-down|fabric-degraded|fabric-down|pcie-replays|pcie-degraded|ib-degraded|ib-flapping|ib-downtime|ib-port-down|ib-pcie-degraded|ib-gid-wrong|nic-faulty", job=""}
                  unless timestamp(
                    gpu_remediator:check{fault=~"nvlink-degraded|nvlink-down|fabric-degraded|fabric-down|pcie-replays|pcie-degraded|ib-degraded|ib-flapping|ib-downtime|ib-port-down|ib-pcie-degraded|ib-gid-wrong|nic-faulty", job=""}
                  ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                )
                unless on (namespace, workload) (
                  gpu_remediator:check{fault="straggler-hot", job=""}
                  unless timestamp(
                    gpu_remediator:check{fault="straggler-hot", job=""}
                  ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                )
              )
            )
            unless on (node) vector(1), "fault", "straggler-link", "", ""
          )
          or vector(time())
          and on () count(
            group by (check) (
              gpu_remediator:check{check=~"fabric-degraded|fabric-down|ib-degraded|ib-downtime|ib-flapping|ib-gid-wrong|ib-pcie-degraded|ib-port-down|job-stalled|nic-faulty|nvlink-degraded|nvlink-down|pcie-degraded|pcie-replays|straggler|straggler-hot", fault="", job=""}
            )
          ) == 16
        labels:
          check: straggler-link
      - alert: StragglerLink
        expr: |-
          max by (fault, node, namespace, workload) (gpu_remediator:check{fault="straggler-link", job=""})
        labels:
          fault: straggler-link
          severity: warning
        for: 2m
        annotations:
          summary: A link on this node holds its job back{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#straggler-link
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
                                  DCGM_FI_PROF_DRAM_ACTIVE{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                                  or DCGM_FI_PROF_DRAM_UTIL_RATIO{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                                )
                                or on (namespace) (
                                  DCGM_FI_PROF_DRAM_ACTIVE{namespace!~"gpu-operator|nvidia-gpu-operator|"}
                                  or DCGM_FI_PROF_DRAM_UTIL_RATIO{namespace!~"gpu-operator|nvidia-gpu-operator|"}
                                )
                                and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                              )
                              and on (UUID) (
                                (
                                  (
                                    DCGM_FI_PROF_SM_ACTIVE{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} < 0.2
                                    or DCGM_FI_PROF_SM_UTIL_RATIO{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} < 0.2
                                  )
                                  or on (namespace) (
                                    DCGM_FI_PROF_SM_ACTIVE{namespace!~"gpu-operator|nvidia-gpu-operator|"} < 0.2
                                    or DCGM_FI_PROF_SM_UTIL_RATIO{namespace!~"gpu-operator|nvidia-gpu-operator|"} < 0.2
                                  )
                                  and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                                )
                                or (
                                  (
                                    DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} < 0.05
                                    or DCGM_FI_PROF_TENSOR_UTIL_RATIO{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} < 0.05
                                  )
                                  or on (namespace) (
                                    DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{namespace!~"gpu-operator|nvidia-gpu-operator|"} < 0.05
                                    or DCGM_FI_PROF_TENSOR_UTIL_RATIO{namespace!~"gpu-operator|nvidia-gpu-operator|"} < 0.05
                                  )
                                  and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
                                )
                              )
                              and on (UUID) (
                                (
                                  (
                                    DCGM_FI_DEV_GPU_UTIL{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 90 <= 100
                                    or DCGM_FI_DEV_GPU_UTIL_RATIO{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} * 100 <= 100 > 90 <= 100
                                    or DCGM_FI_DEV_GPU_UTIL_RATIO{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} > 1 > 90 <= 100
                                  )
                                  or on (namespace) (
                                    DCGM_FI_DEV_GPU_UTIL{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 90 <= 100
                                    or DCGM_FI_DEV_GPU_UTIL_RATIO{namespace!~"gpu-operator|nvidia-gpu-operator|"} * 100 <= 100 > 90 <= 100
                                    or DCGM_FI_DEV_GPU_UTIL_RATIO{namespace!~"gpu-operator|nvidia-gpu-operator|"} > 1 > 90 <= 100
                                  )
                                  and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}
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
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            max by (namespace, workload) (
              (
                gpu_remediator:check{fault="job-underuses-gpus", job=""} < 0.3
                unless timestamp(
                  gpu_remediator:check{fault="job-underuses-gpus", job=""}
                ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
              )
            ), "fault", "job-starved", "", ""
          )
          or vector(time())
          and on () count(group by (check) (gpu_remediator:check{check="job-underuses-gpus", fault="", job=""})) == 1
        labels:
          check: job-starved
      - alert: JobStarved
        expr: |-
          max by (fault, namespace, workload) (gpu_remediator:check{fault="job-starved", job=""})
        labels:
          fault: job-starved
          severity: warning
        for: 30m
        annotations:
          summary: A job's GPUs are waiting for work{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#job-starved
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            max by (namespace, workload) (
              (
                gpu_remediator:check{fault="job-underuses-gpus", job=""} >= 0.6
                unless timestamp(
                  gpu_remediator:check{fault="job-underuses-gpus", job=""}
                ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
              )
            ), "fault", "job-memory-bound", "", ""
          )
          or vector(time())
          and on () count(group by (check) (gpu_remediator:check{check="job-underuses-gpus", fault="", job=""})) == 1
        labels:
          check: job-memory-bound
      - alert: JobMemoryBound
        expr: |-
          max by (fault, namespace, workload) (gpu_remediator:check{fault="job-memory-bound", job=""})
        labels:
          fault: job-memory-bound
          severity: warning
        for: 30m
        annotations:
          summary: A job is bound by GPU memory bandwidth{{ with $labels.namespace }}, namespace {{ . }}{{ end }}{{ with $labels.workload }}, workload {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#job-memory-bound
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node) (
                max by (node) (
                  kube_node_status_condition{condition="Ready", status="true", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                )
                and on (node) gpu_remediator:gpus_expected{job=""}
                and on (node) (
                  last_over_time(
                    gpu_remediator:check{fault=~"driver-asks-reset|driver-asks-reboot|log-asks-reset|log-asks-reboot|ecc-double-bit|remap-pending|remap-failed|memory-exhausted|gpu-lost|driver-hung|gpu-thermal-slowdown|gpu-power-brake|gpu-hw-slowdown|gpu-thermal-trip|nvlink-down|nvswitch-fatal|fabric-down|ib-flapping|ib-downtime|ib-port-down|host-memory-failed|disk-failed|disk-read-only|xid-46|xid-48|xid-62|xid-64|xid-79|xid-95|xid-109|xid-110|xid-119|xid-120|xid-136|xid-140|xid-143|xid-151|xid-155|xid-156|xid-158", job=""}[30m]
                  )
                  or last_over_time(
                    gpu_remediator:check{fault=~"host-memory-errors|nic-faulty|psu-failed", job=""}[30m]
                  )
                  or max by (node) (
                    label_replace(
                      label_join(
                        (
                          ipmi_chassis_power_state{node!="", job=~"ipmi-exporter|prometheus-ipmi-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                        )
                        or (
                          ipmi_chassis_power_state{node="", job=~"ipmi-exporter|prometheus-ipmi-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                        ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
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
          max by (fault, node) (gpu_remediator:check{fault="node-not-ready", job=""})
        labels:
          fault: node-not-ready
          severity: critical
        for: 5m
        annotations:
          summary: A node is NotReady, and its hardware explains why{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#node-not-ready
      - record: gpu_remediator:check
        expr: |-
          label_replace(
            (
              max by (node) (
                max by (node) (
                  kube_node_status_condition{condition="Ready", status="true", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                )
                and on (node) (
                  gpu_remediator:node_info{job=""}
                  and on (rack) count by (rack) (
                    gpu_remediator:node_info{job=""}
                    and on (node) max by (node) (
                      kube_node_status_condition{condition="Ready", status="true", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                    )
                  ) - 1 <= 0.1 * (count by (rack) (gpu_remediator:node_info{job=""}) - 1)
                )
                and on () count(
                  gpu_remediator:node_info{job=""}
                  and on (node) max by (node) (
                    kube_node_status_condition{condition="Ready", status="true", job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"} == 0
                  )
                ) - 1 <= 0.1 * (count(gpu_remediator:node_info{job=""}) - 1)
                and on () gpu_remediator:gpus_reporting{job=""}
                unless on (node) (
                  gpu_remediator:gpus_reporting{job=""}
                  or gpu_remediator_agent_up{job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}
                  or max by (node) (
                    label_replace(
                      label_join(
                        (
                          node_boot_time_seconds{node!="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                        )
                        or (
                          node_boot_time_seconds{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}
                        ) * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info{node="", job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}), "any_node", ";", "node", "nodename"
                      ), "node", "$1", "any_node", ";*([^;]+).*"
                    )
                  )
                  or (
                    gpu_remediator:check{fault="node-not-ready", job=""}
                    unless timestamp(
                      gpu_remediator:check{fault="node-not-ready", job=""}
                    ) < on (check) group_left () max by (check) (timestamp(gpu_remediator:check{fault="", job=""}))
                  )
                )
              )
            )
            unless on (node) vector(1), "fault", "node-gone", "", ""
          )
          or vector(time())
          and on () count(group by (check) (gpu_remediator:check{check="node-not-ready", fault="", job=""})) == 1
        labels:
          check: node-gone
      - alert: NodeGone
        expr: |-
          max by (fault, node) (gpu_remediator:check{fault="node-gone", job=""})
        labels:
          fault: node-gone
          severity: critical
        for: 10m
        annotations:
          summary: A node has vanished while its peers are well{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          description: '`remediator faults {{ $labels.fault }}` prints the runbook.'
          runbook_url: docs/faults.md#node-gone
  - name: gpu-remediator-service
    rules:
      - alert: GpuRemediatorDown
        expr: absent(gpu_remediator_leader{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of the remediator leads, or Prometheus does not scrape it
          runbook_url: docs/faults.md#gpuremediatordown
      - alert: GpuRemediatorCannotAct
        expr: max by (cause) (gpu_remediator_cannot_act{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'The remediator cannot act: {{ $labels.cause }}'
          runbook_url: docs/faults.md#gpuremediatorcannotact
      - alert: GpuRemediatorUnreadableRecord
        expr: max by (kind, name) (gpu_remediator_unreadable{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"})
        labels:
          severity: critical
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.name }} holds something that the remediator cannot read
          runbook_url: docs/faults.md#gpuremediatorunreadablerecord
      - alert: GpuRemediatorNodeLeftCordoned
        expr: max by (repair_node) (gpu_remediator_left_cordoned{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"})
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.repair_node }} is still cordoned, and no repair will return it'
          runbook_url: docs/faults.md#gpuremediatornodeleftcordoned
      - alert: GpuRemediatorNoHeartbeat
        expr: time() - max(max_over_time(gpu_remediator_heartbeat_timestamp_seconds{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}[15m])) > 900 and max(gpu_remediator_leader{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Alerts no longer reach the remediator through Alertmanager
          runbook_url: docs/faults.md#gpuremediatornoheartbeat
      - alert: GpuRemediatorEvidenceUnavailable
        expr: min(gpu_remediator_evidence_available{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The remediator gets no usable answer from Prometheus, so no repair starts or ends
          runbook_url: docs/faults.md#gpuremediatorevidenceunavailable
      - alert: GpuRemediatorBlindNodes
        expr: max(gpu_remediator_blind_nodes{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}) and max(gpu_remediator_node_blind_seconds{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}) > 900
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} managed nodes have no GPU readings, so their faults go unseen'
          runbook_url: docs/faults.md#gpuremediatorblindnodes
      - alert: GpuRemediatorExporterIgnored
        expr: label_replace(group by (job) (((DCGM_FI_DEV_FB_USED{gpu="0", job=~".*"} or DCGM_FI_DEV_FB_USED_BYTES{gpu="0", job=~".*"} / 1048576) unless on (UUID) ((last_over_time(DCGM_FI_DEV_FB_USED{gpu="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[2m]) or last_over_time(DCGM_FI_DEV_FB_USED_BYTES{gpu="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[2m]) / 1048576) or on (namespace) (last_over_time(DCGM_FI_DEV_FB_USED{gpu="0", namespace!~"gpu-operator|nvidia-gpu-operator|"}[2m]) or last_over_time(DCGM_FI_DEV_FB_USED_BYTES{gpu="0", namespace!~"gpu-operator|nvidia-gpu-operator|"}[2m]) / 1048576) and on (job, instance) last_over_time(up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[2m]))) or ((DCGM_FI_DEV_GPU_TEMP{gpu="0", job=~".*"} or DCGM_FI_DEV_GPU_TEMP_CELSIUS{gpu="0", job=~".*"}) unless on (UUID) ((last_over_time(DCGM_FI_DEV_GPU_TEMP{gpu="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[2m]) or last_over_time(DCGM_FI_DEV_GPU_TEMP_CELSIUS{gpu="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[2m])) or on (namespace) (last_over_time(DCGM_FI_DEV_GPU_TEMP{gpu="0", namespace!~"gpu-operator|nvidia-gpu-operator|"}[2m]) or last_over_time(DCGM_FI_DEV_GPU_TEMP_CELSIUS{gpu="0", namespace!~"gpu-operator|nvidia-gpu-operator|"}[2m])) and on (job, instance) last_over_time(up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}[2m])))), "exporter", "dcgm", "", "") or label_replace(group by (job) (gpu_remediator_agent_up{job=~".*"} unless on () last_over_time(gpu_remediator_agent_up{job="gpu-remediator-agent", namespace=~"gpu-remediator-jobs|", kubernetes_namespace=~"gpu-remediator-jobs|"}[2m])), "exporter", "agent", "", "") or label_replace(group by (job) (node_boot_time_seconds{job=~".*"} unless on () last_over_time(node_boot_time_seconds{job="node-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[2m])), "exporter", "nodeExporter", "", "") or label_replace(group by (job) (kube_node_created{job=~".*"} unless on () last_over_time(kube_node_created{job="kube-state-metrics", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[2m])), "exporter", "kubeStateMetrics", "", "") or label_replace(group by (job) (ipmi_chassis_power_state{job=~".*"} unless on () last_over_time(ipmi_chassis_power_state{job=~"ipmi-exporter|prometheus-ipmi-exporter", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[2m])), "exporter", "bmc", "", "") or label_replace(group by (job) (gpu_remediator_leader{job=~".*"} unless on () last_over_time(gpu_remediator_leader{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}[2m])), "exporter", "controller", "", "")
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.exporter }} series of the job {{ $labels.job }} are not believed, so their faults go unseen
          runbook_url: docs/faults.md#gpuremediatorexporterignored
      - alert: GpuRemediatorRulesFailing
        expr: group( (count(group by (check) (gpu_remediator:check{fault="", job=""} > time() - 150)) or vector(0)) < 66 or group(gpu_remediator:gpus_expected{job=""}) unless group(gpu_remediator:gpus_reporting{job=""}) and group(max by (node) (label_replace(label_join(((DCGM_FI_DEV_FB_USED{gpu="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} < 2147483632 or DCGM_FI_DEV_FB_USED_BYTES{gpu="0", job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"} / 1048576 < 2147483632) or on (namespace) (DCGM_FI_DEV_FB_USED{gpu="0", namespace!~"gpu-operator|nvidia-gpu-operator|"} < 2147483632 or DCGM_FI_DEV_FB_USED_BYTES{gpu="0", namespace!~"gpu-operator|nvidia-gpu-operator|"} / 1048576 < 2147483632) and on (job, instance) up{job="nvidia-dcgm-exporter", namespace=~"gpu-operator|nvidia-gpu-operator|", kubernetes_namespace=~"gpu-operator|nvidia-gpu-operator|"}), "any_node", ";", "node", "Hostname", "hostname"), "node", "$1", "any_node", ";*([^;]+).*")) unless on (node) vector(1)) or group(gpu_remediator:gpus_reporting{job=""}) unless group(gpu_remediator:gpus_expected{job=""}) or group(gpu_remediator:gpus_expected{job=""}) unless group(gpu_remediator:node_info{job=""}) or group(increase(prometheus_rule_evaluation_failures_total{rule_group=~".*;gpu-remediator.*", job=~".*", namespace=~"monitoring|kube-system|", kubernetes_namespace=~"monitoring|kube-system|"}[2m]) > 0))
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: A rule of the remediator fails to evaluate, so its faults go unseen and their nodes do not return
          runbook_url: docs/faults.md#gpuremediatorrulesfailing
      - alert: GpuRemediatorBreakerOpen
        expr: max by (scope, name, cause) (gpu_remediator_breaker_open{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}) > 0
        labels:
          severity: critical
        annotations:
          summary: The breaker is open for {{ $labels.scope }} {{ $labels.name }}; nothing new is cordoned or disrupted there
          runbook_url: docs/faults.md#gpuremediatorbreakeropen
      - alert: GpuRemediatorNeedsAttention
        expr: max by (repair_node) (gpu_remediator_repair_overdue_seconds{urgent="true", job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"})
        labels:
          severity: critical
        annotations:
          summary: The repair of {{ $labels.repair_node }} is stuck until a person acts
          runbook_url: docs/faults.md#gpuremediatorneedsattention
      - alert: GpuRemediatorWorkStalled
        expr: max by (repair_node, workload, cause, command) (gpu_remediator_stalled_gpus{urgent="true", job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"})
        labels:
          severity: critical
        annotations:
          summary: 'Job {{ $labels.workload }} ({{ $value }} GPUs) is down after a fault on {{ $labels.repair_node }}: {{ $labels.cause }}.{{ with $labels.command }} Run `{{ . }}`{{ end }}'
          runbook_url: docs/faults.md#gpuremediatorworkstalled
      - alert: GpuRemediatorNodeStaysOut
        expr: max by (repair_node) (gpu_remediator_repair_overdue_seconds{urgent="ticket", job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"})
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.repair_node }} is parked for its vendor, or stays out of service until a person acts'
          runbook_url: docs/faults.md#gpuremediatornodestaysout
      - alert: GpuRemediatorTooManyParked
        expr: max(gpu_remediator_parked_nodes{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}) > 0 and max(gpu_remediator_parked_nodes{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}) >= max(gpu_remediator_parked_limit{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"})
        labels:
          severity: critical
        annotations:
          summary: '{{ $value }} nodes are parked, which reaches limits.maxParked'
          runbook_url: docs/faults.md#gpuremediatortoomanyparked
      - alert: GpuRemediatorApprovalOverdue
        expr: max by (repair_node) (gpu_remediator_repair_overdue_seconds{urgent="false", phase="AwaitingApproval", job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"})
        labels:
          severity: warning
        annotations:
          summary: Nobody has answered the request to repair {{ $labels.repair_node }}
          runbook_url: docs/faults.md#gpuremediatorapprovaloverdue
      - alert: GpuRemediatorRepairOverdue
        expr: max by (repair_node, phase) (gpu_remediator_repair_overdue_seconds{urgent="false", phase!~"WaitingForIdle|AwaitingApproval", job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"})
        labels:
          severity: warning
        annotations:
          summary: The repair of {{ $labels.repair_node }} has long been {{ $labels.phase }}
          runbook_url: docs/faults.md#gpuremediatorrepairoverdue
      - alert: GpuRemediatorQueueStarved
        expr: count(gpu_remediator_repair_info{held_by="limit", job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"} unless on (repair_node) gpu_remediator_stalled_gpus{urgent="true", job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}) and max(gpu_remediator_slots_waiting_on_people{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Faulty nodes stay in service while nodes that wait for a person use up the limit
          runbook_url: docs/faults.md#gpuremediatorqueuestarved
      - alert: GpuRemediatorQueueBlocked
        expr: count(gpu_remediator_repair_info{held_by="limit", job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"} unless on (repair_node) gpu_remediator_stalled_gpus{urgent="true", job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}) unless max(gpu_remediator_slots_waiting_on_people{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}) > 0
        for: 30m
        labels:
          severity: critical
        annotations:
          summary: Faulty nodes have long stayed in service because a limit is used up
          runbook_url: docs/faults.md#gpuremediatorqueueblocked
      - alert: GpuRemediatorUpgradeFailsChecks
        expr: max by (repair_node) (gpu_remediator_check_stuck{cause="upgrade", job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"})
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.repair_node }} fails its checks after a new driver or firmware, and the upgrade may still be spreading'
          runbook_url: docs/faults.md#gpuremediatorupgradefailschecks
      - alert: GpuRemediatorChecksCannotRun
        expr: max by (repair_node) (gpu_remediator_check_stuck{cause="cannot-run", job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"})
        labels:
          severity: warning
        annotations:
          summary: The burn-in of {{ $labels.repair_node }} cannot run, so the node stays cordoned
          runbook_url: docs/faults.md#gpuremediatorcheckscannotrun
      - alert: GpuRemediatorAllGroupsSlow
        expr: sum(increase(gpu_remediator_checks_all_slow_total{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}[1d])) > 0
        labels:
          severity: warning
        annotations:
          summary: A group check found nearly every node slow, which points to the network's settings and not to a node
          runbook_url: docs/faults.md#gpuremediatorallgroupsslow
      - alert: GpuRemediatorNotificationsFailing
        expr: sum by (receiver) (increase(gpu_remediator_notifications_total{result="failed", job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}[10m])) > 0 unless sum by (receiver) (increase(gpu_remediator_notifications_total{result="sent", job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The receiver {{ $labels.receiver }} gets no notifications
          runbook_url: docs/faults.md#gpuremediatornotificationsfailing
      - alert: GpuRemediatorSettingMatchesNothing
        expr: max(gpu_remediator_unmatched_settings{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: A limit or a pool matches no node
          runbook_url: docs/faults.md#gpuremediatorsettingmatchesnothing
      - alert: GpuRemediatorConfigRefused
        expr: min(gpu_remediator_config_valid{job="gpu-remediator", namespace=~"gpu-remediator|", kubernetes_namespace=~"gpu-remediator|"}) == 0
        labels:
          severity: warning
        annotations:
          summary: The remediator's config file is wrong; the last good one is in force, and a restart would fail
          runbook_url: docs/faults.md#gpuremediatorconfigrefused
      - alert: GpuRemediatorHeartbeat
        expr: vector(1)
        labels:
          severity: none
          fault: remediator-heartbeat
          node: none
        annotations:
          summary: Always fires, to prove the route from Prometheus to the remediator
          runbook_url: docs/faults.md#gpuremediatorheartbeat
