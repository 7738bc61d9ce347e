# Rendered by `make generate`. The chart's templates fill in the parts between at signs.
receiver: gpu-remediator
matchers:
  - name: fault
    matchType: =~
    value: .+
  - name: node
    matchType: =~
    value: .+
groupBy:
  - node
groupWait: 0s
groupInterval: 5s
repeatInterval: 5m
continue: true
