apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderepairs.gpu-remediator.io
spec:
  group: gpu-remediator.io
  scope: Cluster
  names:
    kind: NodeRepair
    plural: noderepairs
    singular: noderepair
    shortNames:
      - nrep
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Node
          type: string
          jsonPath: .spec.nodeName
        - name: Faults
          type: string
          jsonPath: .status.summary
        - name: Plan
          type: string
          jsonPath: .status.plan.action
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Reason
          type: string
          jsonPath: .status.reason
        - name: Held by
          type: string
          jsonPath: .status.heldBy
          priority: 1
        - name: Mode
          type: string
          jsonPath: .status.mode
          priority: 1
        - name: Approver
          type: string
          jsonPath: .status.approval.by
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          required:
            - spec
          properties:
            spec:
              properties:
                nodeName:
                  maxLength: 253
                  type: string
                nodeUID:
                  maxLength: 253
                  type: string
                findings:
                  items:
                    description: A hint that something may be wrong. Nothing in it is trusted until evidence confirms it.
                    properties:
                      fault:
                        maxLength: 253
                        type: string
                      uuid:
                        maxLength: 253
                        type: string
                      since:
                        format: date-time
                        type: string
                      receivedAt:
                        format: date-time
                        type: string
                      source:
                        enum:
                          - alert
                          - sweep
                          - detector
                          - check
                        type: string
                      record:
                        maxLength: 253
                        type: string
                        description: The NodeCheck that failed.
                      detail:
                        maxLength: 1024
                        type: string
                      undated:
                        description: A mark that nobody saw appear, or that a lost record had answered.
                        type: boolean
                      labels:
                        additionalProperties:
                          maxLength: 253
                          type: string
                        description: The alert's labels, which silences match.
                        maxProperties: 32
                        type: object
                    required:
                      - fault
                      - since
                      - receivedAt
                    type: object
                  maxItems: 64
                  type: array
                decisions:
                  items:
                    properties:
                      verb:
                        enum:
                          - approve
                          - reject
                          - cancel
                          - request
                          - retry
                          - return
                        type: string
                      by:
                        maxLength: 253
                        type: string
                      at:
                        format: date-time
                        type: string
                        pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                      reason:
                        maxLength: 1024
                        type: string
                      plan:
                        description: The id of the plan that this answers.
                        maxLength: 253
                        type: string
                      action:
                        description: What is requested, or approved instead of the plan's action.
                        enum:
                          - none
                          - notify
                          - restart-workload
                          - restart-plugin
                          - reset-gpu
                          - reboot
                          - reprovision
                          - replace
                          - quarantine
                        type: string
                      gpus:
                        description: The UUIDs that a requested reset is for, or else all.
                        items:
                          maxLength: 253
                          type: string
                        maxItems: 16
                        type: array
                      allows:
                        items:
                          description: What an approval may allow beyond the plan's action.
                          enum:
                            - interrupt
                            - outside-window
                            - evict-unmanaged
                            - delete-local-data
                            - leave-pods
                            - delete-dead-pods
                          type: string
                        maxItems: 8
                        type: array
                      liftCordon:
                        type: boolean
                    required:
                      - verb
                      - by
                      - at
                    type: object
                  maxItems: 32
                  type: array
              required:
                - nodeName
                - nodeUID
              type: object
            status:
              properties:
                phase:
                  enum:
                    - Verifying
                    - Watching
                    - Queued
                    - AwaitingApproval
                    - WaitingForIdle
                    - Draining
                    - Repairing
                    - Validating
                    - NeedsAttention
                    - Succeeded
                    - Dismissed
                    - Cancelled
                  type: string
                reason:
                  type: string
                heldBy:
                  description: 'Why a repair is not moving: the same word in the record, the metrics and the logs.'
                  enum:
                    - shadow
                    - hold
                    - other-controller
                    - silence
                    - pause
                    - breaker
                    - limit
                    - rate
                    - evidence
                    - unknown
                    - consent
                    - window
                    - cooldown
                    - busy
                    - settle
                    - diagnostics
                    - drain
                    - stuck
                  type: string
                asks:
                  description: What the next approval is asked to allow.
                  items:
                    description: What an approval may allow beyond the plan's action.
                    enum:
                      - interrupt
                      - outside-window
                      - evict-unmanaged
                      - delete-local-data
                      - leave-pods
                      - delete-dead-pods
                    type: string
                  type: array
                mode:
                  type: string
                summary:
                  type: string
                evidence:
                  items:
                    properties:
                      fault:
                        maxLength: 253
                        type: string
                      uuid:
                        maxLength: 253
                        type: string
                      verdict:
                        enum:
                          - Confirmed
                          - Refuted
                          - Cleared
                          - Unseen
                          - Spent
                        type: string
                      title:
                        type: string
                      kind:
                        enum:
                          - state
                          - event
                        type: string
                      severity:
                        type: string
                      gpu:
                        type: string
                      xid:
                        type: string
                      source:
                        description: Whose word a piece of evidence is.
                        enum:
                          - prometheus
                          - request
                          - detector
                          - check
                        type: string
                      query:
                        description: The failed check.
                        type: string
                      value:
                        type: string
                      observedAt:
                        description: The rule evaluation that the verdict rests on.
                        format: date-time
                        type: string
                      occurredAt:
                        format: date-time
                        type: string
                        description: When a state began, or an event last occurred.
                      quietUntil:
                        format: date-time
                        type: string
                        description: The last reading before that; unset if none was seen.
                      loggedAt:
                        format: date-time
                        type: string
                        description: When the node itself says that it occurred, by its clock.
                      confirmedAt:
                        format: date-time
                        type: string
                      old:
                        description: It may have been dealt with already, so acting on it needs approval.
                        type: boolean
                      cause:
                        description: The config has let us take the node out of service for it.
                        type: boolean
                      readings:
                        items:
                          properties:
                            name:
                              type: string
                            query:
                              type: string
                            at:
                              format: date-time
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                            - name
                            - query
                            - at
                          type: object
                        type: array
                      ruledOut:
                        items:
                          type: string
                        type: array
                      pods:
                        items:
                          type: string
                        type: array
                        description: What ran on the GPU; unset until it has been looked up.
                      recurrence:
                        description: What earlier repairs of the same GPU or machine mean for a finding.
                        properties:
                          repairs:
                            type: integer
                          after:
                            description: The heaviest action that this fault has come back after.
                            enum:
                              - none
                              - notify
                              - restart-workload
                              - restart-plugin
                              - reset-gpu
                              - reboot
                              - reprovision
                              - replace
                              - quarantine
                            type: string
                          offender:
                            type: boolean
                        type: object
                    required:
                      - fault
                      - verdict
                      - title
                      - kind
                      - severity
                      - query
                      - observedAt
                    type: object
                  type: array
                plan:
                  properties:
                    id:
                      type: string
                    attempt:
                      type: integer
                    action:
                      description: Lightest first.
                      enum:
                        - none
                        - notify
                        - restart-workload
                        - restart-plugin
                        - reset-gpu
                        - reboot
                        - reprovision
                        - replace
                        - quarantine
                      type: string
                    consent:
                      description: Strictest first.
                      enum:
                        - ignore
                        - notify
                        - approve
                        - auto
                      type: string
                    because:
                      description: The setting, or other cause, that decided the consent.
                      type: string
                    answers:
                      description: The evidence that it is meant to cure.
                      items:
                        type: string
                      type: array
                    gpus:
                      items:
                        type: string
                      type: array
                    skipped:
                      items:
                        type: string
                      type: array
                    then:
                      description: What follows if it fails, and shares its approval.
                      items:
                        description: Lightest first.
                        enum:
                          - none
                          - notify
                          - restart-workload
                          - restart-plugin
                          - reset-gpu
                          - reboot
                          - reprovision
                          - replace
                          - quarantine
                        type: string
                      type: array
                  required:
                    - id
                    - attempt
                    - action
                    - consent
                    - because
                  type: object
                approval:
                  properties:
                    by:
                      type: string
                    at:
                      format: date-time
                      type: string
                    reason:
                      type: string
                    shown:
                      properties:
                        id:
                          type: string
                        attempt:
                          type: integer
                        action:
                          description: Lightest first.
                          enum:
                            - none
                            - notify
                            - restart-workload
                            - restart-plugin
                            - reset-gpu
                            - reboot
                            - reprovision
                            - replace
                            - quarantine
                          type: string
                        consent:
                          description: Strictest first.
                          enum:
                            - ignore
                            - notify
                            - approve
                            - auto
                          type: string
                        because:
                          description: The setting, or other cause, that decided the consent.
                          type: string
                        answers:
                          description: The evidence that it is meant to cure.
                          items:
                            type: string
                          type: array
                        gpus:
                          items:
                            type: string
                          type: array
                        skipped:
                          items:
                            type: string
                          type: array
                        then:
                          description: What follows if it fails, and shares its approval.
                          items:
                            description: Lightest first.
                            enum:
                              - none
                              - notify
                              - restart-workload
                              - restart-plugin
                              - reset-gpu
                              - reboot
                              - reprovision
                              - replace
                              - quarantine
                            type: string
                          type: array
                      required:
                        - id
                        - attempt
                        - action
                        - consent
                        - because
                      type: object
                    instead:
                      description: Lightest first.
                      enum:
                        - none
                        - notify
                        - restart-workload
                        - restart-plugin
                        - reset-gpu
                        - reboot
                        - reprovision
                        - replace
                        - quarantine
                      type: string
                    allows:
                      items:
                        description: What an approval may allow beyond the plan's action.
                        enum:
                          - interrupt
                          - outside-window
                          - evict-unmanaged
                          - delete-local-data
                          - leave-pods
                          - delete-dead-pods
                        type: string
                      type: array
                    podsAsOf:
                      format: date-time
                      type: string
                      description: Leave to lose a pod or its data covers none that is newer.
                    carried:
                      description: It was given before an earlier attempt, which showed this step.
                      type: boolean
                  required:
                    - by
                    - at
                    - shown
                  type: object
                attempts:
                  items:
                    properties:
                      number:
                        type: integer
                      id:
                        type: string
                      action:
                        description: Lightest first.
                        enum:
                          - none
                          - notify
                          - restart-workload
                          - restart-plugin
                          - reset-gpu
                          - reboot
                          - reprovision
                          - replace
                          - quarantine
                        type: string
                      answers:
                        items:
                          type: string
                        type: array
                      gpus:
                        items:
                          type: string
                        type: array
                      consent:
                        type: string
                      bootID:
                        type: string
                      startedAt:
                        format: date-time
                        type: string
                      startBy:
                        format: date-time
                        type: string
                      withdrawing:
                        type: string
                      actedAt:
                        format: date-time
                        type: string
                        description: From here on, an occurrence shows that it did not help.
                      nodeTime:
                        format: date-time
                        type: string
                        description: When it ended by the node's clock, which dates its Xids too.
                      finishedAt:
                        format: date-time
                        type: string
                      outcome:
                        enum:
                          - Done
                          - Failed
                          - Withdrawn
                        type: string
                      validated:
                        type: boolean
                      call:
                        description: The one request that an attempt makes of a provider.
                        properties:
                          provider:
                            type: string
                          kind:
                            enum:
                              - redfish
                              - clusterApi
                              - karpenter
                              - webhook
                              - external
                            type: string
                          polled:
                            type: boolean
                          timeLimitSeconds:
                            type: integer
                          nodeName:
                            type: string
                          nodeUID:
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            description: The Node's, which keep its pool and limits while it is gone.
                            type: object
                          target:
                            description: What a provider knows the node's machine as.
                            properties:
                              path:
                                type: string
                              uid:
                                type: string
                              group:
                                description: What its successor will belong to.
                                type: string
                            required:
                              - path
                              - uid
                            type: object
                          sentAt:
                            format: date-time
                            type: string
                            description: Stored before it is sent. From here on it is only observed.
                          state:
                            enum:
                              - Found
                              - Absent
                              - Never
                              - Refused
                              - Waiting
                              - Running
                              - Succeeded
                              - Failed
                            type: string
                          bootID:
                            description: The latest boot that has been seen since.
                            type: string
                        required:
                          - provider
                          - kind
                          - timeLimitSeconds
                          - nodeName
                          - nodeUID
                        type: object
                      hasOtherWay:
                        description: It failed in band, and a provider can try the same rung.
                        type: boolean
                      inconclusive:
                        description: It failed for a reason that says nothing about the machine.
                        type: boolean
                      retried:
                        description: A person asked for the ladder afresh, so this one no longer counts.
                        type: boolean
                      detail:
                        type: string
                    required:
                      - number
                      - id
                      - action
                      - startedAt
                      - startBy
                    type: object
                  type: array
                captures:
                  items:
                    description: Diagnostics taken from the node before an attempt.
                    properties:
                      name:
                        type: string
                      beforeAttempt:
                        type: integer
                      bootID:
                        type: string
                      startedAt:
                        format: date-time
                        type: string
                      startBy:
                        format: date-time
                        type: string
                      finishBy:
                        format: date-time
                        type: string
                      location:
                        type: string
                        description: "In the store: an object's URL, or a path on the shared volume."
                      region:
                        type: string
                        description: Set if the store is a bucket.
                      report:
                        description: What a capture's Job said as it ended. It fits a termination message, and so outlives the node.
                        properties:
                          saved:
                            enum:
                              - node
                              - store
                            type: string
                            description: Where the files are; unset if nowhere is known.
                          problems:
                            items:
                              maxLength: 1024
                              type: string
                            maxItems: 8
                            type: array
                          driver:
                            maxLength: 253
                            type: string
                          machineSerial:
                            maxLength: 253
                            type: string
                          serials:
                            additionalProperties:
                              maxLength: 253
                              type: string
                            description: Of the GPUs, by UUID.
                            maxProperties: 64
                            type: object
                          log:
                            description: The driver's last errors in the kernel log.
                            items:
                              maxLength: 1024
                              type: string
                            maxItems: 16
                            type: array
                        type: object
                    required:
                      - name
                      - beforeAttempt
                      - startedAt
                      - startBy
                      - finishBy
                    type: object
                  type: array
                workloads:
                  items:
                    properties:
                      pod:
                        type: string
                      gpus:
                        type: integer
                      standing:
                        type: string
                      gang:
                        type: string
                      gangGpus:
                        type: integer
                      checkpointAt:
                        format: date-time
                        type: string
                      blockedBy:
                        type: string
                      leftAt:
                        format: date-time
                        type: string
                    required:
                      - pod
                      - standing
                    type: object
                  type: array
                lost:
                  description: Dead pods that ended, or were released, before any drain.
                  items:
                    properties:
                      pod:
                        type: string
                      gpus:
                        type: integer
                      standing:
                        type: string
                      gang:
                        type: string
                      gangGpus:
                        type: integer
                      checkpointAt:
                        format: date-time
                        type: string
                      blockedBy:
                        type: string
                      leftAt:
                        format: date-time
                        type: string
                    required:
                      - pod
                      - standing
                    type: object
                  type: array
                laterWorkloads:
                  description: What only the plan's later steps would displace.
                  items:
                    properties:
                      pod:
                        type: string
                      gpus:
                        type: integer
                      standing:
                        type: string
                      gang:
                        type: string
                      gangGpus:
                        type: integer
                      checkpointAt:
                        format: date-time
                        type: string
                      blockedBy:
                        type: string
                      leftAt:
                        format: date-time
                        type: string
                    required:
                      - pod
                      - standing
                    type: object
                  type: array
                stoppedJobs:
                  items:
                    description: A workload that lost a pod here, to the fault or to our drain. It is followed past the end of the repair.
                    properties:
                      namespace:
                        type: string
                      name:
                        description: Its gang's, else its pod's owner's, else its pod's.
                        type: string
                      gangKey:
                        type: string
                        description: The label or annotation in which its pods have that name.
                      selector:
                        type: string
                        description: Narrows the list of its namespace's pods.
                      owner:
                        properties:
                          apiVersion:
                            type: string
                          kind:
                            type: string
                          name:
                            type: string
                        required:
                          - apiVersion
                          - kind
                          - name
                        type: object
                        description: The topmost that has been found.
                      pods:
                        description: The UIDs of those that it lost here.
                        items:
                          type: string
                        type: array
                      together:
                        description: It needs all of its pods, and not only the ones that it lost.
                        type: boolean
                      gpus:
                        description: Of the whole gang.
                        type: integer
                      gpusHere:
                        type: integer
                      byFault:
                        type: boolean
                      state:
                        enum:
                          - Stopped
                          - Restarting
                          - WaitingForCapacity
                          - Running
                          - Finished
                          - Lost
                          - Unknown
                        type: string
                      cause:
                        description: Why it is not running.
                        type: string
                      command:
                        description: What would help.
                        type: string
                      stoppedAt:
                        format: date-time
                        type: string
                      noticedAt:
                        format: date-time
                        type: string
                      leftAt:
                        format: date-time
                        type: string
                        description: When its pods here had ended, or were told to.
                      endedAt:
                        format: date-time
                        type: string
                        description: When it was whole again, or otherwise no longer followed.
                      pageAt:
                        format: date-time
                        type: string
                        description: When it pages, or did.
                    required:
                      - namespace
                      - name
                      - stoppedAt
                      - noticedAt
                    type: object
                  type: array
                tenants:
                  items:
                    properties:
                      uid:
                        type: string
                      gpus:
                        description: Empty unless all of the pod's GPUs are known.
                        items:
                          type: string
                        type: array
                    required:
                      - uid
                    type: object
                  type: array
                successor:
                  description: The Node that took the place of the one that we removed. The spec moves to it.
                  properties:
                    name:
                      type: string
                    uid:
                      type: string
                    cordon:
                      type: boolean
                  required:
                    - name
                    - uid
                    - cordon
                  type: object
                baseline:
                  description: 'The node as it was before any repair: what it has to come back with.'
                  properties:
                    bootID:
                      type: string
                    booting:
                      description: It was not up yet, so that boot may only just have begun.
                      type: boolean
                    resources:
                      additionalProperties:
                        type: integer
                      type: object
                    gpus:
                      type: integer
                  type: object
                machine:
                  description: The hardware behind the Node, by which its history is remembered.
                  properties:
                    id:
                      description: The system UUID, else the provider's ID, else the Node's UID.
                      type: string
                    gpus:
                      items:
                        type: string
                      type: array
                    model:
                      type: string
                    pool:
                      type: string
                    rack:
                      type: string
                  required:
                    - id
                  type: object
                request:
                  description: What a repair asks of the fleet's limits.
                  properties:
                    cordon:
                      type: boolean
                    action:
                      description: Lightest first.
                      enum:
                        - none
                        - notify
                        - restart-workload
                        - restart-plugin
                        - reset-gpu
                        - reboot
                        - reprovision
                        - replace
                        - quarantine
                      type: string
                    attempt:
                      type: integer
                    workLost:
                      type: boolean
                    latched:
                      type: boolean
                    parked:
                      type: boolean
                    release:
                      enum:
                        - early
                        - settled
                      type: string
                      description: To let dead pods go ahead of the drain.
                    faults:
                      items:
                        type: string
                      type: array
                    since:
                      format: date-time
                      type: string
                  required:
                    - since
                  type: object
                spent:
                  items:
                    description: Evidence that must not start another repair unless it happens anew.
                    properties:
                      fault:
                        maxLength: 253
                        type: string
                      uuid:
                        maxLength: 253
                        type: string
                      at:
                        format: date-time
                        type: string
                      clearAt:
                        format: date-time
                        type: string
                        description: When its check was seen passing; unset if it lingers.
                      loggedAt:
                        format: date-time
                        type: string
                        description: The date that the node gave it, by its own clock.
                      overruled:
                        type: boolean
                    required:
                      - fault
                      - at
                    type: object
                  type: array
                idle:
                  properties:
                    since:
                      format: date-time
                      type: string
                    deadline:
                      format: date-time
                      type: string
                    gpus:
                      description: Those whose pods were told, or else all.
                      items:
                        type: string
                      type: array
                    postdated:
                      description: Checkpoints from before it, dated later by their node.
                      items:
                        format: date-time
                        type: string
                      type: array
                  required:
                    - since
                    - deadline
                  type: object
                criticalSince:
                  format: date-time
                  type: string
                  description: Since when one critical fault or another has stood.
                blindSince:
                  format: date-time
                  type: string
                  description: Since when the cordoned node has waited for lack of data.
                others:
                  description: Reboots that were not ours, and other controllers' work on the node. Each may end in an uncordon.
                  properties:
                    count:
                      type: integer
                    upAt:
                      format: date-time
                      type: string
                      description: When a node that was booting as we came turned Ready.
                    atWork:
                      type: boolean
                    endedAt:
                      format: date-time
                      type: string
                  type: object
                overstaying:
                  description: The UIDs of the pods that a person was asked to leave.
                  items:
                    type: string
                  type: array
                annotatedPods:
                  type: boolean
                decisionsSeen:
                  type: integer
                breakerClosedAt:
                  format: date-time
                  type: string
                lastDisruptedAt:
                  format: date-time
                  type: string
                bootedAt:
                  format: date-time
                  type: string
                  description: When a boot was noticed outside an attempt.
                phaseSince:
                  format: date-time
                  type: string
                waitingSince:
                  format: date-time
                  type: string
                  description: Since the last attempt or decision, in whatever phase.
                remindedAt:
                  format: date-time
                  type: string
                pageAnswered:
                  description: A person has decided something while it was stuck and paging.
                  type: boolean
                cordonedAt:
                  format: date-time
                  type: string
                parkedAt:
                  format: date-time
                  type: string
                  description: Since when the node has been drained and waiting for RMA.
                endedAt:
                  format: date-time
                  type: string
                leftCordoned:
                  description: It came to its end under a cordon that is not ours to lift.
                  type: boolean
                timeline:
                  items:
                    properties:
                      at:
                        format: date-time
                        type: string
                      phase:
                        enum:
                          - Verifying
                          - Watching
                          - Queued
                          - AwaitingApproval
                          - WaitingForIdle
                          - Draining
                          - Repairing
                          - Validating
                          - NeedsAttention
                          - Succeeded
                          - Dismissed
                          - Cancelled
                        type: string
                      message:
                        type: string
                    required:
                      - at
                      - phase
                      - message
                    type: object
                  type: array
                drainSince:
                  format: date-time
                  type: string
                  description: When the drain for this plan began.
                evictions:
                  items:
                    description: Of a pod that the cordon does not keep off the node, so that its replacement is known for one.
                    properties:
                      uid:
                        type: string
                      owner:
                        type: string
                      at:
                        format: date-time
                        type: string
                    required:
                      - uid
                      - owner
                      - at
                    type: object
                  type: array
                drainedAt:
                  format: date-time
                  type: string
                  description: Since when only attached volumes are waited for.
                validation:
                  properties:
                    since:
                      format: date-time
                      type: string
                    because:
                      type: string
                    attempt:
                      type: integer
                    rebooted:
                      type: boolean
                    actedAt:
                      format: date-time
                      type: string
                      description: When the action took effect, if we learnt of it later.
                    cleanSince:
                      format: date-time
                      type: string
                    thorough:
                      description: A burn-in, since people have worked on the machine.
                      type: boolean
                  required:
                    - since
                    - because
                  type: object
                stuck:
                  type: string
                closing:
                  description: How the repair will end, once its Job is harmless and its marks are gone.
                  properties:
                    phase:
                      enum:
                        - Verifying
                        - Watching
                        - Queued
                        - AwaitingApproval
                        - WaitingForIdle
                        - Draining
                        - Repairing
                        - Validating
                        - NeedsAttention
                        - Succeeded
                        - Dismissed
                        - Cancelled
                      type: string
                    reason:
                      type: string
                    keepCordon:
                      type: boolean
                  required:
                    - phase
                    - reason
                  type: object
                jobDown:
                  type: boolean
                  description: One of stoppedJobs is still followed.
              type: object
              x-kubernetes-map-type: atomic
          x-kubernetes-validations:
            - rule: (self.spec.nodeName == oldSelf.spec.nodeName && self.spec.nodeUID == oldSelf.spec.nodeUID) || (has(oldSelf.status) && has(oldSelf.status.successor) && self.spec.nodeName == oldSelf.status.successor.name && self.spec.nodeUID == oldSelf.status.successor.uid)
              message: a repair stays with its node, or goes on with status.successor
      selectableFields:
        - jsonPath: .spec.nodeName
        - jsonPath: .status.phase
        - jsonPath: .status.successor.name
        - jsonPath: .status.jobDown
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodechecks.gpu-remediator.io
spec:
  group: gpu-remediator.io
  scope: Cluster
  names:
    kind: NodeCheck
    plural: nodechecks
    singular: nodecheck
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Nodes
          type: string
          jsonPath: .status.summary
        - name: Purpose
          type: string
          jsonPath: .spec.purpose
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Reason
          type: string
          jsonPath: .status.reason
        - name: Because
          type: string
          jsonPath: .spec.because
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          required:
            - spec
          properties:
            spec:
              properties:
                nodes:
                  items:
                    properties:
                      name:
                        maxLength: 253
                        type: string
                      uid:
                        description: If set, another Node of the same name is not checked.
                        maxLength: 253
                        type: string
                    required:
                      - name
                    type: object
                  maxItems: 32
                  minItems: 1
                  type: array
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: create another NodeCheck instead
                checks:
                  items:
                    maxLength: 80
                    type: string
                  maxItems: 16
                  minItems: 1
                  type: array
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: create another NodeCheck instead
                purpose:
                  enum:
                    - request
                    - validation
                    - join
                    - upgrade
                    - inventory
                    - periodic
                    - group
                    - suspect
                    - rma
                  type: string
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: create another NodeCheck instead
                  default: request
                because:
                  maxLength: 1024
                  type: string
                repair:
                  maxLength: 253
                  type: string
                  description: The NodeRepair that it serves.
                gpus:
                  description: Only these, since work runs on the others.
                  items:
                    maxLength: 80
                    type: string
                  maxItems: 32
                  type: array
                optional:
                  description: These hold nothing if they cannot run for a cause outside the GPU.
                  items:
                    maxLength: 80
                    type: string
                  maxItems: 16
                  type: array
                again:
                  properties:
                    by:
                      maxLength: 253
                      type: string
                    at:
                      format: date-time
                      type: string
                      pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    reason:
                      maxLength: 1024
                      type: string
                  required:
                    - by
                    - at
                  type: object
                  description: Start afresh.
                cancel:
                  properties:
                    by:
                      maxLength: 253
                      type: string
                    at:
                      format: date-time
                      type: string
                      pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    reason:
                      maxLength: 1024
                      type: string
                  required:
                    - by
                    - at
                  type: object
              required:
                - nodes
                - checks
              type: object
              x-kubernetes-validations:
                - rule: "'nccl-group' in self.checks ? size(self.checks) == 1 : size(self.nodes) == 1"
                  message: a NodeCheck runs nccl-group alone among its nodes, or other checks on one node
            status:
              properties:
                phase:
                  enum:
                    - Queued
                    - Running
                    - NeedsAttention
                    - Passed
                    - Failed
                    - Inconclusive
                    - Skipped
                    - Cancelled
                  type: string
                reason:
                  type: string
                heldBy:
                  description: 'Why a repair is not moving: the same word in the record, the metrics and the logs.'
                  enum:
                    - shadow
                    - hold
                    - other-controller
                    - silence
                    - pause
                    - breaker
                    - limit
                    - rate
                    - evidence
                    - unknown
                    - consent
                    - window
                    - cooldown
                    - busy
                    - settle
                    - diagnostics
                    - drain
                    - stuck
                  type: string
                summary:
                  type: string
                nodes:
                  items:
                    properties:
                      name:
                        type: string
                      uid:
                        type: string
                      results:
                        items:
                          properties:
                            check:
                              maxLength: 80
                              type: string
                            outcome:
                              enum:
                                - passed
                                - failed
                                - could-not-run
                                - does-not-apply
                              type: string
                            detail:
                              maxLength: 400
                              type: string
                            uuids:
                              items:
                                maxLength: 80
                                type: string
                              maxItems: 32
                              type: array
                            measurements:
                              items:
                                description: A bandwidth in GB/s. More is better.
                                properties:
                                  value:
                                    maximum: 1000000000.0
                                    minimum: 0
                                    type: number
                                  uuid:
                                    maxLength: 80
                                    type: string
                                  expected:
                                    maximum: 1000000000.0
                                    minimum: 0
                                    type: number
                                required:
                                  - value
                                type: object
                              maxItems: 32
                              type: array
                            slow:
                              type: boolean
                            outside:
                              description: It could not run for a cause outside the GPU, such as a missing image.
                              type: boolean
                            facts:
                              additionalProperties:
                                maxLength: 200
                                type: string
                              maxProperties: 12
                              propertyNames:
                                maxLength: 80
                              type: object
                          required:
                            - check
                            - outcome
                          type: object
                        type: array
                      versions:
                        additionalProperties:
                          type: string
                        type: object
                      memory:
                        description: What is known of a node across its checks. Each record takes it over from the last.
                        properties:
                          at:
                            format: date-time
                            type: string
                          hardware:
                            type: string
                          bootID:
                            type: string
                          versions:
                            additionalProperties:
                              type: string
                            type: object
                          accepted:
                            additionalProperties:
                              type: string
                            description: The versions that need no burn-in.
                            type: object
                          acceptedAt:
                            format: date-time
                            type: string
                          owesBurnIn:
                            type: boolean
                          baseline:
                            additionalProperties:
                              type: number
                            description: For each check, the first passing figure in GB/s.
                            type: object
                          latest:
                            additionalProperties:
                              type: number
                            description: For each check, the last passing figure in GB/s.
                            type: object
                          ran:
                            additionalProperties:
                              format: date-time
                              type: string
                            description: When a check of each purpose last ran.
                            type: object
                        required:
                          - at
                        type: object
                    required:
                      - name
                      - uid
                    type: object
                  type: array
                runs:
                  items:
                    description: One Job on each of its nodes.
                    properties:
                      number:
                        type: integer
                      round:
                        type: integer
                      nodes:
                        items:
                          type: string
                        type: array
                      checks:
                        items:
                          type: string
                        type: array
                      reach:
                        description: How a run gets at the GPUs.
                        enum:
                          - all
                          - spare
                          - some
                          - none
                        type: string
                      startedAt:
                        format: date-time
                        type: string
                      startBy:
                        format: date-time
                        type: string
                      finishBy:
                        format: date-time
                        type: string
                      endedAt:
                        format: date-time
                        type: string
                      outcome:
                        enum:
                          - passed
                          - failed
                          - could-not-run
                          - does-not-apply
                        type: string
                        description: Unset on an ended run that was stopped, and says nothing.
                      reported:
                        description: Every pod ended with a report, so no Job is left to stop.
                        type: boolean
                      detail:
                        type: string
                      bandwidth:
                        type: number
                        description: A group's bus bandwidth, in GB/s.
                    required:
                      - number
                      - nodes
                      - checks
                      - reach
                      - startedAt
                      - startBy
                      - finishBy
                    type: object
                  type: array
                since:
                  format: date-time
                  type: string
                  description: When it last started afresh.
                runsBefore:
                  description: How many runs there were until then.
                  type: integer
                againSeen:
                  format: date-time
                  type: string
                labelled:
                  additionalProperties:
                    type: string
                  description: The versions, by the Node's labels, that a burn-in tests.
                  type: object
                cordonedAt:
                  format: date-time
                  type: string
                failedAt:
                  format: date-time
                  type: string
                faults:
                  description: What Prometheus showed during a burn-in after an upgrade.
                  items:
                    type: string
                  type: array
                allSlow:
                  type: boolean
                ending:
                  description: How the check will end, once its findings are stored and its marks are gone.
                  properties:
                    phase:
                      enum:
                        - Queued
                        - Running
                        - NeedsAttention
                        - Passed
                        - Failed
                        - Inconclusive
                        - Skipped
                        - Cancelled
                      type: string
                    reason:
                      type: string
                    keepCordon:
                      type: boolean
                  required:
                    - phase
                    - reason
                  type: object
                endedAt:
                  format: date-time
                  type: string
              type: object
              x-kubernetes-map-type: atomic
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: the name becomes a label, so it has at most 63 characters
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetcontrols.gpu-remediator.io
spec:
  group: gpu-remediator.io
  scope: Cluster
  names:
    kind: FleetControl
    plural: fleetcontrols
    singular: fleetcontrol
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Mode
          type: string
          jsonPath: .status.published.mode
        - name: Breaker
          type: string
          jsonPath: .status.breaker
        - name: Paused by
          type: string
          jsonPath: .spec.paused.by
        - name: Reason
          type: string
          jsonPath: .status.trips[0].reason
      schema:
        openAPIV3Schema:
          type: object
          required:
            - spec
          properties:
            spec:
              properties:
                paused:
                  properties:
                    by:
                      maxLength: 253
                      type: string
                    at:
                      format: date-time
                      type: string
                      pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    reason:
                      maxLength: 1024
                      type: string
                  required:
                    - by
                    - at
                  type: object
                breakerReset:
                  properties:
                    by:
                      maxLength: 253
                      type: string
                    at:
                      format: date-time
                      type: string
                      pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    reason:
                      maxLength: 1024
                      type: string
                  required:
                    - by
                    - at
                  type: object
              type: object
            status:
              properties:
                breaker:
                  enum:
                    - closed
                    - open
                  type: string
                trips:
                  items:
                    properties:
                      scope:
                        enum:
                          - fleet
                          - pool
                          - domain
                          - fault
                        type: string
                      name:
                        description: The pool, the label=value, or the fault.
                        type: string
                      cause:
                        enum:
                          - faults
                          - not-ready
                        type: string
                      reason:
                        type: string
                      openedAt:
                        format: date-time
                        type: string
                      lastCasualtyAt:
                        format: date-time
                        type: string
                      excused:
                        description: Repairs allowed to cordon although NotReady tripped it.
                        items:
                          type: string
                        type: array
                    required:
                      - scope
                      - cause
                      - reason
                      - openedAt
                      - lastCasualtyAt
                    type: object
                  type: array
                closedAt:
                  format: date-time
                  type: string
                lastClosed:
                  items:
                    properties:
                      scope:
                        enum:
                          - fleet
                          - pool
                          - domain
                          - fault
                        type: string
                      name:
                        description: The pool, the label=value, or the fault.
                        type: string
                      cause:
                        enum:
                          - faults
                          - not-ready
                        type: string
                      reason:
                        type: string
                      openedAt:
                        format: date-time
                        type: string
                      lastCasualtyAt:
                        format: date-time
                        type: string
                      excused:
                        description: Repairs allowed to cordon although NotReady tripped it.
                        items:
                          type: string
                        type: array
                    required:
                      - scope
                      - cause
                      - reason
                      - openedAt
                      - lastCasualtyAt
                    type: object
                  type: array
                resetSeen:
                  format: date-time
                  type: string
                  description: The time on the last reset that was carried out.
                countsFrom:
                  format: date-time
                  type: string
                  description: What happened earlier cannot open the breaker again.
                slots:
                  additionalProperties:
                    type: string
                  description: The node that each repair may hold out of service.
                  type: object
                joining:
                  description: The slots that count against `checks.burnIn.maxJoining`.
                  items:
                    type: string
                  type: array
                burnInSince:
                  additionalProperties:
                    format: date-time
                    type: string
                  description: 'By pool: when burn-in was switched on.'
                  type: object
                disruptions:
                  items:
                    description: One attempt's charge against the rates. It counts while it runs, and for the rate's period afterwards.
                    properties:
                      repair:
                        type: string
                      node:
                        type: string
                      pool:
                        type: string
                      attempt:
                        type: integer
                      action:
                        description: Lightest first.
                        enum:
                          - none
                          - notify
                          - restart-workload
                          - restart-plugin
                          - reset-gpu
                          - reboot
                          - reprovision
                          - replace
                          - quarantine
                        type: string
                      endedAt:
                        format: date-time
                        type: string
                    required:
                      - repair
                      - node
                      - attempt
                      - action
                    type: object
                  type: array
                earlyReleases:
                  additionalProperties:
                    format: date-time
                    type: string
                  description: 'By node: when pods left it before `limits.settle`.'
                  type: object
                published:
                  properties:
                    namespace:
                      description: Where the leader's Lease is.
                      type: string
                    mode:
                      description: The mode outside any pool.
                      type: string
                    policy:
                      type: string
                      description: The config's policy keys, as JSON. Unset if they are too large.
                  required:
                    - namespace
                    - mode
                  type: object
              type: object
              x-kubernetes-map-type: atomic
