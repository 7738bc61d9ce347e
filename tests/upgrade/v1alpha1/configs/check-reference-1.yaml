checks:
  custom:
    burn:                    # the check is then named custom-burn
      image: registry.example.com/burn:1.0
      command: [/burn, --seconds, "120"]
      timeout: 5m
      passedIf: PASS
      failedIf: FAIL
