xid:
  title: The driver reported an Xid
  family: Xid
  kind: event
  labels: [xid]
  parameters: {window: 2m, maxAge: 1h}
  lookback: $window
  # `recent` catches a code that the gauge showed only between two evaluations. Exporters with an err_code label give
  # each code its own series. On older ones a higher code hides a lower from max_over_time, so they are also sampled.
  check: |
    $from("gauge", $xid_codes(DCGM_FI_DEV_XID_ERRORS) ^ 0)
    or $from("recent", 0 * (
      $xid_codes(max_over_time(DCGM_FI_DEV_XID_ERRORS[$window]))
      or last_over_time($xid_codes(DCGM_FI_DEV_XID_ERRORS{err_code=""})[$window:10s])
      or $xid_codes(DCGM_FI_DEV_XID_ERRORS)))
    or $from("window", DCGM_EXP_XID_ERRORS_COUNT{xid=~"[1-9][0-9]{0,2}"} >= 1 < 1e9)
    or $from("total", DCGM_EXP_XID_ERRORS_TOTAL{xid=~"[1-9][0-9]{0,2}"} >= 1 < 1e9)
    or $from("agent", $agent_xid{xid=~"[1-9][0-9]{0,2}", detail!="injected"} > time() - $seconds($maxAge))
  inputs: [$readings, DCGM_FI_DEV_XID_ERRORS]
  supporting: [last-xid, gpus-reporting, overheating, remap-failure]
  runbook: >-
    Each code is a fault of its own, such as xid-79, and this one check finds them all. A code that the table does
    not list only notifies. Read the node's kernel log (`dmesg | grep NVRM`) for the full line.
