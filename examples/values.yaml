# Helm values: three pools with limits of their own, and a fault of your own from ipmi_exporter.
config:
  pools:
    - {name: liquid, selector: pool=liquid}   # H100
    - {name: air, selector: pool=air}         # L40S, which run hot by design
    - {name: mig, selector: pool=mig}         # A100
  telemetry:
    jobs: {bmc: [ipmi, ipmi-exporter]}        # the `job` of your BMCs' targets
  faults:
    gpu-hot:
      overrides:
        - {pool: liquid, parameters: {limit: 70}}
        - {pool: air, parameters: {limit: 91}}
        - {pool: mig, parameters: {limit: 83}}
    fan-stopped:
      title: A fan has stopped
      scope: host
      labels: [name]
      parameters: {rpm: 500}
      # The BMC of the node gpu-7 is the target gpu-7-bmc, with or without a domain and a port.
      check: label_replace(ipmi_fan_speed_rpm, "node", "$1", "instance", "(.+)-bmc([.:].*)?") < $rpm
      for: 5m
      ladder: [quarantine]
      overrides:
        - {pool: liquid, enabled: false}      # their fans may stand still
