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
                      (DCGM_FI_DEV_GPU_TEMP or DCGM_FI_DEV_GPU_TEMP_CELSIUS) < 2147483632
                      or (DCGM_FI_DEV_FB_USED or DCGM_FI_DEV_FB_USED_BYTES / 1048576) < 2147483632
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
                            "xid", (DCGM_FI_DEV_XID_ERRORS or DCGM_FI_DEV_XID_ERROR) >= 1 <= 999
                          ) ^ 0, "source", "gauge", "", ""
                        )
                        or label_replace(
                          0 * (
                            count_values without () (
                              "xid", (
                                max_over_time(DCGM_FI_DEV_XID_ERRORS[2m]) or max_over_time(DCGM_FI_DEV_XID_ERROR[2m])
                              ) >= 1 <= 999
                            )
                            or last_over_time(
                              count_values without () (
                                "xid", (
                                  DCGM_FI_DEV_XID_ERRORS{err_code=""} or DCGM_FI_DEV_XID_ERROR{err_code=""}
                                ) >= 1 <= 999
                              )[2m:10s]
                            )
                            or count_values without () (
                              "xid", (DCGM_FI_DEV_XID_ERRORS or DCGM_FI_DEV_XID_ERROR) >= 1 <= 999
                            )
                          ), "source", "recent", "", ""
                        )
                        or label_replace(
                          DCGM_EXP_XID_ERRORS_COUNT{xid=~"[1-9][0-9]{0,2}"} >= 1 < 1e9, "source", "window", "", ""
                        )
                        or label_replace(
                          DCGM_EXP_XID_ERRORS_TOTAL{xid=~"[1-9][0-9]{0,2}"} >= 1 < 1e9, "source", "total", "", ""
                        )
                        or label_replace(
                          gpu_remediator_agent_xid_last_timestamp_seconds{xid=~"[1-9][0-9]{0,2}", detail!="injected"} > time() - 3600, "source", "agent", "", ""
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
                gpu_remediator:check{check="xid", xid=~"46|48|62|64|79|95|109|110|119|120|136|140|143|151|155|156|158", gpu!=""}[5m]
              )
            )
            or ignoring (gpu) max by (fault, node, gpu, uuid, xid) (
              last_over_time(
                gpu_remediator:check{check="xid", xid=~"46|48|62|64|79|95|109|110|119|120|136|140|143|151|155|156|158"}[5m]
              )
            )
          )
        labels:
          severity: critical
        annotations:
          summary: Xid {{ $labels.xid }}{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          runbook_url: docs/faults.md#{{ $labels.fault }}
      - alert: GpuXid
        expr: |-
          (
            max by (fault, node, gpu, uuid, xid) (
              last_over_time(
                gpu_remediator:check{check="xid", xid=~"1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|38|39|40|41|42|43|44|45|47|49|50|51|52|53|54|55|56|57|58|59|60|61|63|65|67|68|69|70|71|72|73|74|75|76|77|78|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|96|97|98|99|100|101|102|103|104|105|108|111|112|113|114|115|116|117|118|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|138|139|141|142|144|145|146|147|148|149|150|152|153|154|157|159|160|161|163|164|165|166|167|168|169|170|171|172", gpu!=""}[5m]
              )
            )
            or ignoring (gpu) max by (fault, node, gpu, uuid, xid) (
              last_over_time(
                gpu_remediator:check{check="xid", xid=~"1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|38|39|40|41|42|43|44|45|47|49|50|51|52|53|54|55|56|57|58|59|60|61|63|65|67|68|69|70|71|72|73|74|75|76|77|78|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|96|97|98|99|100|101|102|103|104|105|108|111|112|113|114|115|116|117|118|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|138|139|141|142|144|145|146|147|148|149|150|152|153|154|157|159|160|161|163|164|165|166|167|168|169|170|171|172"}[5m]
              )
            )
          )
        labels:
          severity: warning
        annotations:
          summary: Xid {{ $labels.xid }}{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          runbook_url: docs/faults.md#{{ $labels.fault }}
      - alert: GpuXidUnknown
        expr: |-
          (
            max by (fault, node, gpu, uuid, xid) (
              last_over_time(
                gpu_remediator:check{check="xid", xid!~"|1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|37|38|39|40|41|42|43|44|45|46|47|48|49|50|51|52|53|54|55|56|57|58|59|60|61|62|63|64|65|66|67|68|69|70|71|72|73|74|75|76|77|78|79|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|95|96|97|98|99|100|101|102|103|104|105|106|107|108|109|110|111|112|113|114|115|116|117|118|119|120|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|136|137|138|139|140|141|142|143|144|145|146|147|148|149|150|151|152|153|154|155|156|157|158|159|160|161|162|163|164|165|166|167|168|169|170|171|172", gpu!=""}[5m]
              )
            )
            or ignoring (gpu) max by (fault, node, gpu, uuid, xid) (
              last_over_time(
                gpu_remediator:check{check="xid", xid!~"|1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|30|31|32|33|34|35|36|37|38|39|40|41|42|43|44|45|46|47|48|49|50|51|52|53|54|55|56|57|58|59|60|61|62|63|64|65|66|67|68|69|70|71|72|73|74|75|76|77|78|79|80|81|82|83|84|85|86|87|88|89|90|91|92|93|94|95|96|97|98|99|100|101|102|103|104|105|106|107|108|109|110|111|112|113|114|115|116|117|118|119|120|121|122|123|124|125|126|127|128|129|130|131|132|133|134|135|136|137|138|139|140|141|142|143|144|145|146|147|148|149|150|151|152|153|154|155|156|157|158|159|160|161|162|163|164|165|166|167|168|169|170|171|172"}[5m]
              )
            )
          )
        labels:
          severity: warning
        annotations:
          summary: Unknown Xid {{ $labels.xid }}{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}
          runbook_url: docs/faults.md#xid
