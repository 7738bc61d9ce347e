mode: enforce
prometheus: {url: "http://prometheus:9090"}
alertmanager: {url: "http://alertmanager:9093"}
webhook: {tokenFile: /etc/remediator/token}
consent:
  xids: {79: auto}
  faults: {remap-pending: auto}
limits:
  domains: [{label: topology.kubernetes.io/rack, maxUnavailable: 2}]
pools:
  - name: training
    selector: pool=training
    idle: {deadline: 24h}
    maintenance:
      windows: [{days: [Sat, Sun], from: "22:00", to: "06:00", timeZone: Europe/Berlin}]
