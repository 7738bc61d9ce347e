faults:
  fan-stopped:
    title: A fan has stopped
    scope: host
    parameters: {rpm: 500}
    check: node_hwmon_fan_rpm < $rpm
    for: 5m
    ladder: [quarantine]
