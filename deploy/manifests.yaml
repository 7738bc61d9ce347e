# The chart in shadow mode, without the Prometheus operator. Rendered by `make generate`.
apiVersion: v1
kind: Namespace
metadata:
  name: gpu-remediator-jobs
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-checks
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - gpu-remediator.io
        apiVersions:
          - '*'
        operations:
          - CREATE
          - UPDATE
        resources:
          - nodechecks
  variables:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
    - name: caller
      expression: "size(request.userInfo.username) <= 253 ? request.userInfo.username : request.userInfo.username.substring(0, 252) + '…'"
  validations:
    - expression: variables.controller || !has(object.spec.again) || (oldObject != null && has(oldObject.spec.again) && object.spec.again == oldObject.spec.again) || object.spec.again.by == variables.caller
      message: spec.again's `by` must be your own user name
      reason: Forbidden
      messageExpression: "\"spec.again's `by` must be your own user name, \" + variables.caller"
    - expression: variables.controller || !has(object.spec.cancel) || (oldObject != null && has(oldObject.spec.cancel) && object.spec.cancel == oldObject.spec.cancel) || object.spec.cancel.by == variables.caller
      message: spec.cancel's `by` must be your own user name
      reason: Forbidden
      messageExpression: "\"spec.cancel's `by` must be your own user name, \" + variables.caller"
    - expression: variables.controller || oldObject != null || object.spec.purpose == 'request'
      message: a person's NodeCheck has the purpose request
      reason: Forbidden
    - expression: variables.controller || oldObject != null || !has(object.spec.repair)
      message: a person's NodeCheck serves no repair
      reason: Forbidden
    - expression: "variables.controller || oldObject != null || object.spec.?because.orValue('') == '' || (object.spec.?because.orValue('') + ': ').startsWith('a request by ' + request.userInfo.username + ': ')"
      message: spec.because must begin with `a request by` and your own user name
      reason: Forbidden
    - expression: variables.controller || oldObject == null || (object.spec.?because == oldObject.spec.?because && object.spec.?repair == oldObject.spec.?repair && object.spec.?gpus == oldObject.spec.?gpus)
      message: only `again` and `cancel` can change
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-decisions
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - gpu-remediator.io
        apiVersions:
          - '*'
        operations:
          - CREATE
          - UPDATE
        resources:
          - noderepairs
  variables:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
    - name: caller
      expression: "size(request.userInfo.username) <= 253 ? request.userInfo.username : request.userInfo.username.substring(0, 252) + '…'"
    - name: decisions
      expression: 'has(object.spec.decisions) ? object.spec.decisions : []'
    - name: decisionsBefore
      expression: 'oldObject != null && has(oldObject.spec.decisions) ? oldObject.spec.decisions : []'
    - name: findings
      expression: 'has(object.spec.findings) ? object.spec.findings : []'
    - name: findingsBefore
      expression: 'oldObject != null && has(oldObject.spec.findings) ? oldObject.spec.findings : []'
    - name: places
      expression: '[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31].filter(i, i < size(variables.decisions))'
  validations:
    - expression: size(variables.decisions) >= size(variables.decisionsBefore) && variables.places.all(i, i >= size(variables.decisionsBefore) || variables.decisions[i] == variables.decisionsBefore[i])
      message: spec.decisions can only be added to
      reason: Forbidden
    - expression: variables.controller || variables.places.all(i, i < size(variables.decisionsBefore) || variables.decisions[i].by == variables.caller)
      message: a new decision's `by` must be your own user name
      reason: Forbidden
      messageExpression: "\"a new decision's `by` must be your own user name, \" + variables.caller"
    - expression: variables.controller || variables.findings == variables.findingsBefore
      message: only the controller writes spec.findings; ask for a repair with `remediator repair`
      reason: Forbidden
    - expression: variables.controller || oldObject != null || (size(variables.decisions) == 1 && variables.decisions[0].verb in ['request', 'return'])
      message: a person opens a repair with one decision, whose verb is request or return
      reason: Forbidden
    - expression: variables.controller || !has(object.metadata.ownerReferences)
      message: a repair has no owner, because it outlives its node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-jobs
spec:
  failurePolicy: Fail
  matchConditions:
    - expression: oldObject == null || object.spec.template != oldObject.spec.template
      name: sets-the-pod
    - expression: "!('system:masters' in request.userInfo.groups)"
      name: could-not-delete-this-policy
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: gpu-remediator-jobs
    resourceRules:
      - apiGroups:
          - batch
        apiVersions:
          - '*'
        operations:
          - CREATE
          - UPDATE
        resources:
          - jobs
  validations:
    - expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
      message: only the controller runs Jobs here
      reason: Forbidden
    - expression: size([variables.pod].map(it, it.filter(key, !(key in ["affinity","automountServiceAccountToken","containers","dnsPolicy","enableServiceLinks","hostNetwork","hostPID","hostname","imagePullSecrets","initContainers","nodeName","priorityClassName","restartPolicy","runtimeClassName","schedulerName","securityContext","subdomain","terminationGracePeriodSeconds","tolerations","volumes"])).join(', ')).filter(keys, keys != '')) == 0
      message: a pod has a field that ours do not
      messageExpression: "'a pod may not set ' + [variables.pod].map(it, it.filter(key, !(key in [\"affinity\",\"automountServiceAccountToken\",\"containers\",\"dnsPolicy\",\"enableServiceLinks\",\"hostNetwork\",\"hostPID\",\"hostname\",\"imagePullSecrets\",\"initContainers\",\"nodeName\",\"priorityClassName\",\"restartPolicy\",\"runtimeClassName\",\"schedulerName\",\"securityContext\",\"subdomain\",\"terminationGracePeriodSeconds\",\"tolerations\",\"volumes\"])).join(', ')).filter(keys, keys != '')[0]"
      reason: Forbidden
    - expression: size(variables.containers.map(it, it.filter(key, !(key in ["args","command","env","image","imagePullPolicy","name","resources","securityContext","terminationMessagePath","terminationMessagePolicy","volumeMounts"])).join(', ')).filter(keys, keys != '')) == 0
      message: a container has a field that ours do not
      messageExpression: "'a container may not set ' + variables.containers.map(it, it.filter(key, !(key in [\"args\",\"command\",\"env\",\"image\",\"imagePullPolicy\",\"name\",\"resources\",\"securityContext\",\"terminationMessagePath\",\"terminationMessagePolicy\",\"volumeMounts\"])).join(', ')).filter(keys, keys != '')[0]"
      reason: Forbidden
    - expression: '!variables.pod.?automountServiceAccountToken.orValue(true) && size(variables.pod.securityContext) == 0'
      message: a pod has no token and no security context of its own
      reason: Forbidden
    - expression: "!has(variables.metadata.annotations) && variables.metadata.?labels.orValue({}).all(key, key.startsWith('gpu-remediator.io/') || key in [\"batch.kubernetes.io/controller-uid\",\"batch.kubernetes.io/job-name\",\"controller-uid\",\"job-name\"])"
      message: a pod has only our labels, and no annotations
      reason: Forbidden
    - expression: 'variables.pod.?volumes.orValue([]).all(it, it in [dyn({"name": dyn("host"), "hostPath": dyn({"path": dyn("/"), "type": dyn("")})}), dyn({"name": dyn("results"), "emptyDir": dyn({"sizeLimit": dyn("64Mi")})}), dyn({"name": dyn("shm"), "emptyDir": dyn({"medium": dyn("Memory")})}), dyn({"name": dyn("key"), "secret": dyn({"secretName": dyn("gpu-remediator-nccl"), "optional": dyn(true), "defaultMode": dyn(256)})})])'
      message: a volume is not ours
      reason: Forbidden
    - expression: variables.containers.all(c, c.image in variables.ownImages + variables.toolImages || variables.customChecks.exists(check, check[size(check) - 1] == c.image))
      message: an image is not one that the config names
      reason: Forbidden
    - expression: "size(variables.pod.containers) == 1 && variables.containers.all(c, has(c.command) && has(c.args) && c.terminationMessagePath == '/dev/termination-log' && (c.image in variables.ownImages && c.args[0] == 'node' && c.args[1] in [\"capture\",\"check\",\"reboot\",\"reset-gpu\"] && size(c.command) == 1 && c.command[0] == \"remediator\" && c.?securityContext.orValue({}) == dyn({\"privileged\": dyn(true), \"runAsUser\": dyn(0)}) && c.?env.orValue([]).all(it, it in [dyn({\"name\": dyn(\"REMEDIATOR_HOST_ROOT\"), \"value\": dyn(\"/host\")}), dyn({\"name\": dyn(\"REMEDIATOR_HOST_ENTRY\"), \"value\": dyn(\"chroot\")}), dyn({\"name\": dyn(\"REMEDIATOR_RESULT_FILE\"), \"value\": dyn(\"/dev/termination-log\")}), dyn({\"name\": dyn(\"NVIDIA_VISIBLE_DEVICES\"), \"value\": dyn(\"void\")}), dyn({\"name\": dyn(\"REMEDIATOR_TOOL_OUTPUT\"), \"value\": dyn(\"/results\")}), dyn({\"name\": dyn(\"NVIDIA_DRIVER_CAPABILITIES\"), \"value\": dyn(\"compute,utility\")}), dyn({\"name\": dyn(\"NVIDIA_VISIBLE_DEVICES\"), \"value\": dyn(\"all\")})]) && c.?volumeMounts.orValue([]).all(it, it in [dyn({\"name\": dyn(\"host\"), \"mountPath\": dyn(\"/host\"), \"mountPropagation\": dyn(\"HostToContainer\")}), dyn({\"name\": dyn(\"results\"), \"mountPath\": dyn(\"/results\")}), dyn({\"name\": dyn(\"shm\"), \"mountPath\": dyn(\"/dev/shm\")})]) || c.image in variables.toolImages && c.args.all(it, it.matches('^[a-z0-9][a-z0-9.,=-]*$') || variables.tuning.exists(pair, pair.replace('$', '$$') == it)) && size(c.command) == 4 && c.command[0] == \"/bin/sh\" && c.command[1] == \"-c\" && c.command[2] == \"\\nrecord() {\\n  check=$$1 limit=$$2; shift 2\\n  timeout -s KILL \\\"$$limit\\\" \\\"$$@\\\" >>\\\"$$RESULTS/$$check.out\\\" 2>&1 </dev/null\\n  echo $$? >\\\"$$RESULTS/$$check.code\\\"\\n}\\n\\ntimeout -s KILL 60 nv-hostengine\\nfor run; do\\n  case $$run in\\n    dcgm-health=*)\\n      timeout -s KILL 30 dcgmi health -s a && sleep 60\\n      record dcgm-health \\\"$${run#*=}\\\" dcgmi health -c -j ;;\\n    dcgm-diag-[123]=*)\\n      level=$${run%=*}\\n      record \\\"$$level\\\" \\\"$${run#*=}\\\" dcgmi diag -r \\\"$${level##*-}\\\" -j ;;\\n  esac\\ndone\\n\" && c.?securityContext.orValue({}) == dyn({\"privileged\": dyn(true), \"runAsUser\": dyn(0)}) && c.?env.orValue([]).all(it, it in [dyn({\"name\": dyn(\"RESULTS\"), \"value\": dyn(\"/results\")}), dyn({\"name\": dyn(\"NVIDIA_DRIVER_CAPABILITIES\"), \"value\": dyn(\"compute,utility\")}), dyn({\"name\": dyn(\"NVIDIA_VISIBLE_DEVICES\"), \"value\": dyn(\"all\")})]) && c.?volumeMounts.orValue([]).all(it, it in [dyn({\"name\": dyn(\"results\"), \"mountPath\": dyn(\"/results\")}), dyn({\"name\": dyn(\"shm\"), \"mountPath\": dyn(\"/dev/shm\")})]) || c.image in variables.toolImages && c.args.all(it, it.matches('^[a-z0-9][a-z0-9.,=-]*$') || variables.tuning.exists(pair, pair.replace('$', '$$') == it)) && size(c.command) == 4 && c.command[0] == \"/bin/sh\" && c.command[1] == \"-c\" && c.command[2] == \"\\nrecord() {\\n  check=$$1 limit=$$2; shift 2\\n  timeout -s KILL \\\"$$limit\\\" \\\"$$@\\\" >>\\\"$$RESULTS/$$check.out\\\" 2>&1 </dev/null\\n  echo $$? >\\\"$$RESULTS/$$check.code\\\"\\n}\\n\\nPATH=$$PATH:/opt/nccl-tests/build:/usr/local/nvidia/bin:/usr/sbin\\nsweep=\\\"-b 2K -e 8G -f 4 -c 1\\\"\\ngpus=$$(timeout -s KILL 60 nvidia-smi -L | grep -c '^GPU ')\\nwork=$$(mktemp -d)\\nexport NCCL_DEBUG=INFO NCCL_DEBUG_FILE=\\\"$$work/nccl.%p\\\" LD_LIBRARY_PATH\\npassed=\\\"-x NCCL_DEBUG -x NCCL_DEBUG_FILE -x LD_LIBRARY_PATH -x PATH\\\"\\ntune() {\\n  for pair; do\\n    case $${pair%%=*} in\\n      *[!A-Za-z0-9_]*) ;;\\n      NCCL_*|UCX_*|FI_*) export \\\"$$pair\\\"; passed=\\\"$$passed -x $${pair%%=*}\\\" ;;\\n    esac\\n  done\\n}\\nkeep_log() {\\n  cat \\\"$$work\\\"/nccl.* 2>/dev/null | grep -E 'WARN|Using network|GDRDMA|GPU Direct RDMA|NVLS' |\\n    sed 's/^.* NCCL /NCCL /; s/Channel [^ ]* : .* via /via /' | sort -u | head -n 200 >>\\\"$$RESULTS/$$1.out\\\"\\n}\\n\\nseconds=$$1; shift; tune \\\"$$@\\\"\\nrecord nccl \\\"$$seconds\\\" all_reduce_perf $$sweep -g \\\"$$gpus\\\"\\nkeep_log nccl\\n\" && c.?securityContext.orValue({}) == dyn({\"privileged\": dyn(true), \"runAsUser\": dyn(0)}) && c.?env.orValue([]).all(it, it in [dyn({\"name\": dyn(\"RESULTS\"), \"value\": dyn(\"/results\")}), dyn({\"name\": dyn(\"NVIDIA_DRIVER_CAPABILITIES\"), \"value\": dyn(\"compute,utility\")}), dyn({\"name\": dyn(\"NVIDIA_VISIBLE_DEVICES\"), \"value\": dyn(\"all\")})]) && c.?volumeMounts.orValue([]).all(it, it in [dyn({\"name\": dyn(\"results\"), \"mountPath\": dyn(\"/results\")}), dyn({\"name\": dyn(\"shm\"), \"mountPath\": dyn(\"/dev/shm\")})]) || c.image in variables.toolImages && c.args.all(it, it.matches('^[a-z0-9][a-z0-9.,=-]*$') || variables.tuning.exists(pair, pair.replace('$', '$$') == it)) && size(c.command) == 4 && c.command[0] == \"/bin/sh\" && c.command[1] == \"-c\" && c.command[2] == \"\\nrecord() {\\n  check=$$1 limit=$$2; shift 2\\n  timeout -s KILL \\\"$$limit\\\" \\\"$$@\\\" >>\\\"$$RESULTS/$$check.out\\\" 2>&1 </dev/null\\n  echo $$? >\\\"$$RESULTS/$$check.code\\\"\\n}\\n\\nPATH=$$PATH:/opt/nccl-tests/build:/usr/local/nvidia/bin:/usr/sbin\\nsweep=\\\"-b 2K -e 8G -f 4 -c 1\\\"\\ngpus=$$(timeout -s KILL 60 nvidia-smi -L | grep -c '^GPU ')\\nwork=$$(mktemp -d)\\nexport NCCL_DEBUG=INFO NCCL_DEBUG_FILE=\\\"$$work/nccl.%p\\\" LD_LIBRARY_PATH\\npassed=\\\"-x NCCL_DEBUG -x NCCL_DEBUG_FILE -x LD_LIBRARY_PATH -x PATH\\\"\\ntune() {\\n  for pair; do\\n    case $${pair%%=*} in\\n      *[!A-Za-z0-9_]*) ;;\\n      NCCL_*|UCX_*|FI_*) export \\\"$$pair\\\"; passed=\\\"$$passed -x $${pair%%=*}\\\" ;;\\n    esac\\n  done\\n}\\nkeep_log() {\\n  cat \\\"$$work\\\"/nccl.* 2>/dev/null | grep -E 'WARN|Using network|GDRDMA|GPU Direct RDMA|NVLS' |\\n    sed 's/^.* NCCL /NCCL /; s/Channel [^ ]* : .* via /via /' | sort -u | head -n 200 >>\\\"$$RESULTS/$$1.out\\\"\\n}\\n\\nseconds=$$1 port=$$2 self=$$3 members=$$(echo \\\"$$4\\\" | tr , ' '); shift 4; tune \\\"$$@\\\"\\nout=$$RESULTS/nccl-group.out code=$$RESULTS/nccl-group.code began=$$(date +%s)\\nwithin() { [ $$(($$(date +%s) - began)) -lt \\\"$$1\\\" ]; }\\naddress_of() { getent ahosts \\\"$$1\\\" | awk '{print $$1; exit}'; }\\ngive_up() { echo \\\"$$1\\\" >>\\\"$$out\\\"; echo 1 >\\\"$$code\\\"; }\\n(umask 077; cp \\\"$$SSH_KEY\\\" \\\"$$work/key\\\") && ssh-keygen -y -P '' -f \\\"$$work/key\\\" >\\\"$$work/key.pub\\\" || {\\n  give_up \\\"the Secret gpu-remediator-nccl has no usable ssh-privatekey\\\"; exit 0; }\\n\\nif [ \\\"$$self\\\" != \\\"$${members%% *}\\\" ]; then\\n  until address=$$(address_of \\\"$$self\\\"); [ -n \\\"$$address\\\" ]; do\\n    within $$((seconds / 2)) || { give_up \\\"$$self does not resolve\\\"; exit 0; }\\n    sleep 1\\n  done\\n  mkdir -p /run/sshd\\n  \\\"$$(command -v sshd)\\\" -D -e -f /dev/null -h \\\"$$work/key\\\" -p \\\"$$port\\\" -o \\\"ListenAddress $$address\\\" -o \\\"PidFile none\\\" \\\\\\n    -o \\\"AuthorizedKeysFile $$work/key.pub\\\" -o \\\"AuthenticationMethods publickey\\\" -o \\\"StrictModes no\\\" \\\\\\n    -o \\\"DisableForwarding yes\\\" -o \\\"SetEnv PATH=$$PATH LD_LIBRARY_PATH=$$LD_LIBRARY_PATH\\\" 2>\\\"$$work/sshd\\\" &\\n  server=$$!\\n  until [ -s \\\"$$code\\\" ]; do\\n    kill -0 $$server 2>/dev/null || give_up \\\"sshd ended: $$(tail -n 1 \\\"$$work/sshd\\\")\\\"\\n    within \\\"$$seconds\\\" || give_up \\\"the group's first member sent no result in time\\\"\\n    sleep 1\\n  done\\n  kill $$server 2>/dev/null\\n  exit 0\\nfi\\n\\necho \\\"group $$(cat \\\"$$work/key.pub\\\")\\\" >\\\"$$work/known\\\"\\nprintf '%s\\\\n' \\\"Port $$port\\\" \\\"IdentityFile $$work/key\\\" \\\"UserKnownHostsFile $$work/known\\\" \\\"HostKeyAlias group\\\" \\\\\\n  \\\"StrictHostKeyChecking yes\\\" \\\"BatchMode yes\\\" \\\"ConnectTimeout 10\\\" \\\"ServerAliveInterval 15\\\" >\\\"$$work/ssh\\\"\\nhosts=localhost:$$gpus others=\\nfor member in $$members; do\\n  [ \\\"$$member\\\" != \\\"$$self\\\" ] || continue\\n  until address=$$(address_of \\\"$$member\\\"); [ -n \\\"$$address\\\" ] && ssh -n -F \\\"$$work/ssh\\\" \\\"$$address\\\" mkdir -p \\\"$$work\\\"; do\\n    within $$((seconds / 2)) || { give_up \\\"$${member%%.*} could not be reached on port $$port\\\"; continue 2; }\\n    sleep 1\\n  done\\n  hosts=$$hosts,$$address:$$gpus others=\\\"$$others $$address\\\"\\ndone\\nif [ ! -s \\\"$$code\\\" ]; then\\n  device=$$(awk '$$2 == \\\"00000000\\\" {print $$1; exit}' /proc/net/route)\\n  record nccl-group $$((seconds * 2 / 5)) mpirun --allow-run-as-root -H \\\"$$hosts\\\" --bind-to none $$passed \\\\\\n    --mca plm_rsh_args \\\"-F $$work/ssh\\\" --mca plm_rsh_no_tree_spawn 1 --mca pml ob1 --mca btl tcp,self \\\\\\n    --mca coll ^hcoll,ucc $${device:+--mca btl_tcp_if_include $$device --mca oob_tcp_if_include $$device} \\\\\\n    all_reduce_perf $$sweep -g 1\\n  keep_log nccl-group\\nfi\\nfor address in $$others; do\\n  ssh -F \\\"$$work/ssh\\\" \\\"$$address\\\" \\\"cat >$$out; echo $$(cat \\\"$$code\\\") >$$code\\\" <\\\"$$out\\\"\\ndone\\nexit 0\\n\" && c.?securityContext.orValue({}) == dyn({\"privileged\": dyn(true), \"runAsUser\": dyn(0)}) && c.?env.orValue([]).all(it, it in [dyn({\"name\": dyn(\"RESULTS\"), \"value\": dyn(\"/results\")}), dyn({\"name\": dyn(\"SSH_KEY\"), \"value\": dyn(\"/key/ssh-privatekey\")}), dyn({\"name\": dyn(\"NVIDIA_DRIVER_CAPABILITIES\"), \"value\": dyn(\"compute,utility\")}), dyn({\"name\": dyn(\"NVIDIA_VISIBLE_DEVICES\"), \"value\": dyn(\"all\")})]) && c.?volumeMounts.orValue([]).all(it, it in [dyn({\"name\": dyn(\"results\"), \"mountPath\": dyn(\"/results\")}), dyn({\"name\": dyn(\"shm\"), \"mountPath\": dyn(\"/dev/shm\")}), dyn({\"name\": dyn(\"key\"), \"mountPath\": dyn(\"/key\"), \"readOnly\": dyn(true)})]) || c.args[0].matches('^[a-z0-9][a-z0-9.,=-]*$') && c.args[1].matches('^[a-z0-9][a-z0-9.,=-]*$') && variables.customChecks.exists(check, c.args + [c.image] == [c.args[0], c.args[1]] + check.map(word, word.replace('$', '$$'))) && size(c.command) == 4 && c.command[0] == \"/bin/sh\" && c.command[1] == \"-c\" && c.command[2] == \"\\nrecord() {\\n  check=$$1 limit=$$2; shift 2\\n  timeout -s KILL \\\"$$limit\\\" \\\"$$@\\\" >>\\\"$$RESULTS/$$check.out\\\" 2>&1 </dev/null\\n  echo $$? >\\\"$$RESULTS/$$check.code\\\"\\n}\\nrecord \\\"$$@\\\"\\n\" && c.?securityContext.orValue({}) == dyn({\"privileged\": dyn(false), \"allowPrivilegeEscalation\": dyn(false)}) && c.?env.orValue([]).all(it, it in [dyn({\"name\": dyn(\"RESULTS\"), \"value\": dyn(\"/results\")}), dyn({\"name\": dyn(\"NVIDIA_DRIVER_CAPABILITIES\"), \"value\": dyn(\"compute,utility\")}), dyn({\"name\": dyn(\"NVIDIA_VISIBLE_DEVICES\"), \"value\": dyn(\"all\")})]) && c.?volumeMounts.orValue([]).all(it, it in [dyn({\"name\": dyn(\"results\"), \"mountPath\": dyn(\"/results\")}), dyn({\"name\": dyn(\"shm\"), \"mountPath\": dyn(\"/dev/shm\")})])))"
      message: a container's command, arguments, environment, mounts or privileges are not ours
      reason: Forbidden
  variables:
    - expression: '["gpu-remediator:0.1.0"]'
      name: ownImages
    - expression: '["ghcr.io/coreweave/nccl-tests:12.9.1-devel-ubuntu22.04-nccl2.30.4-1-2eedd7c","nvcr.io/nvidia/cloud-native/dcgm:4.4.2-1-ubuntu22.04"]'
      name: toolImages
    - expression: '[]'
      name: tuning
    - expression: '[]'
      name: customChecks
    - expression: dyn(object.spec.template.spec)
      name: pod
    - expression: variables.pod.?initContainers.orValue([]) + variables.pod.containers
      name: containers
    - expression: dyn(object.spec.template).?metadata.orValue({})
      name: metadata
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-node-status
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - ''
        apiVersions:
          - '*'
        operations:
          - UPDATE
        resources:
          - nodes/status
  matchConditions:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
  variables:
    - name: new
      expression: dyn(object).status
    - name: old
      expression: dyn(oldObject).status
  validations:
    - expression: variables.new.all(key, key == 'conditions' || variables.old[?key] == optional.of(variables.new[key])) && variables.old.all(key, key == 'conditions' || variables.new[?key] == optional.of(variables.old[key]))
      message: the controller changes only a Node's conditions
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-orders
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - gpu-remediator.io
        apiVersions:
          - '*'
        operations:
          - CREATE
          - UPDATE
        resources:
          - fleetcontrols
  variables:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
    - name: caller
      expression: "size(request.userInfo.username) <= 253 ? request.userInfo.username : request.userInfo.username.substring(0, 252) + '…'"
  validations:
    - expression: variables.controller || !has(object.spec.paused) || (oldObject != null && has(oldObject.spec.paused) && object.spec.paused == oldObject.spec.paused) || object.spec.paused.by == variables.caller
      message: spec.paused's `by` must be your own user name
      reason: Forbidden
      messageExpression: "\"spec.paused's `by` must be your own user name, \" + variables.caller"
    - expression: variables.controller || !has(object.spec.breakerReset) || (oldObject != null && has(oldObject.spec.breakerReset) && object.spec.breakerReset == oldObject.spec.breakerReset) || object.spec.breakerReset.by == variables.caller
      message: spec.breakerReset's `by` must be your own user name
      reason: Forbidden
      messageExpression: "\"spec.breakerReset's `by` must be your own user name, \" + variables.caller"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-pods
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - ''
        apiVersions:
          - '*'
        operations:
          - UPDATE
        resources:
          - pods
  matchConditions:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
  variables:
    - name: new
      expression: dyn(object).metadata.?annotations.orValue({})
    - name: old
      expression: dyn(oldObject).metadata.?annotations.orValue({})
  validations:
    - expression: object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences && object.metadata.?finalizers == oldObject.metadata.?finalizers && variables.new.all(key, key.startsWith('gpu-remediator.io/') || variables.old[?key] == optional.of(variables.new[key])) && variables.old.all(key, key.startsWith('gpu-remediator.io/') || variables.new[?key] == optional.of(variables.old[key]))
      message: the controller changes only a Pod's gpu-remediator.io annotations
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-status
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - gpu-remediator.io
        apiVersions:
          - '*'
        operations:
          - CREATE
          - UPDATE
        resources:
          - noderepairs/status
          - nodechecks/status
          - fleetcontrols/status
  variables:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
  validations:
    - expression: variables.controller
      message: only the controller writes status
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-checks
spec:
  policyName: gpu-remediator-checks
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-decisions
spec:
  policyName: gpu-remediator-decisions
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-jobs
spec:
  policyName: gpu-remediator-jobs
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-node-status
spec:
  policyName: gpu-remediator-node-status
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-orders
spec:
  policyName: gpu-remediator-orders
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-pods
spec:
  policyName: gpu-remediator-pods
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-status
spec:
  policyName: gpu-remediator-status
  validationActions:
    - Deny
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpu-remediator
  namespace: gpu-remediator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpu-remediator
rules:
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - gpu-remediator.io
    resources:
      - fleetcontrols
    verbs:
      - get
      - list
      - watch
      - create
  - apiGroups:
      - gpu-remediator.io
    resources:
      - nodechecks
    verbs:
      - get
      - list
      - watch
      - create
      - delete
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs/status
      - nodechecks/status
      - fleetcontrols/status
    verbs:
      - update
  - apiGroups:
      - ''
    resources:
      - nodes
      - pods
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - apps
    resources:
      - replicasets
    verbs:
      - get
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - get
    resourceNames:
      - gpu-remediator
  - apiGroups:
      - authentication.k8s.io
    resources:
      - tokenreviews
    verbs:
      - create
  - apiGroups:
      - authorization.k8s.io
    resources:
      - subjectaccessreviews
    verbs:
      - create
  - apiGroups:
      - gpu-remediator.io
    resources:
      - fleetcontrols
    verbs:
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpu-remediator-admin
rules:
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs
      - nodechecks
      - fleetcontrols
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ''
    resources:
      - nodes
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - get
    resourceNames:
      - gpu-remediator
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs
      - nodechecks
    verbs:
      - create
      - patch
  - apiGroups:
      - gpu-remediator.io
    resources:
      - fleetcontrols
    verbs:
      - create
      - patch
  - apiGroups:
      - ''
    resources:
      - nodes
    verbs:
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpu-remediator-approver
rules:
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs
      - nodechecks
      - fleetcontrols
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ''
    resources:
      - nodes
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - get
    resourceNames:
      - gpu-remediator
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs
      - nodechecks
    verbs:
      - create
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpu-remediator-viewer
rules:
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs
      - nodechecks
      - fleetcontrols
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ''
    resources:
      - nodes
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - get
    resourceNames:
      - gpu-remediator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpu-remediator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gpu-remediator
subjects:
  - kind: ServiceAccount
    name: gpu-remediator
    namespace: gpu-remediator
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpu-remediator
  namespace: gpu-remediator
  labels:
    app.kubernetes.io/name: gpu-remediator
    app.kubernetes.io/component: controller
data:
  config.yaml: "alertmanager:\n  url: http://alertmanager.monitoring.svc:9093\njobs:\n  image: gpu-remediator:0.1.0\nmode: shadow\nprometheus:\n  url: http://prometheus.monitoring.svc:9090\nwebhook:\n  tokenFile: webhook/token\n"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpu-remediator-agent
  namespace: gpu-remediator-jobs
  labels:
    app.kubernetes.io/name: gpu-remediator-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gpu-remediator-agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpu-remediator-agent
    spec:
      nodeSelector:
        nvidia.com/gpu.present: 'true'
      imagePullSecrets: []
      tolerations:
        - operator: Exists
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: agent
          image: gpu-remediator:0.1.0
          imagePullPolicy: IfNotPresent
          command:
            - remediator
          args:
            - agent
            - --listen
            - 0.0.0.0:9402
            - --state-dir
            - /state
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: REMEDIATOR_HOST_ROOT
              value: /
            - name: NVIDIA_VISIBLE_DEVICES
              value: void
          ports:
            - name: metrics
              containerPort: 9402
          readinessProbe:
            httpGet:
              path: /metrics
              port: metrics
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: state
              mountPath: /state
      volumes:
        - name: state
          hostPath:
            path: /var/lib/gpu-remediator/agent
            type: DirectoryOrCreate
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-remediator
  namespace: gpu-remediator
  labels:
    app.kubernetes.io/name: gpu-remediator
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: gpu-remediator
      app.kubernetes.io/component: controller
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: gpu-remediator
      annotations:
        checksum/config: 3247477795dcf5f7c77d0ba1f40bca08663c24c20f8f655313d0660bc576f5ce
    spec:
      serviceAccountName: gpu-remediator
      enableServiceLinks: false
      imagePullSecrets: []
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - key: nvidia.com/gpu.present
                    operator: NotIn
                    values:
                      - 'true'
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: gpu-remediator
                    app.kubernetes.io/component: controller
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: gpu-remediator:0.1.0
          imagePullPolicy: IfNotPresent
          command:
            - remediator
          args:
            - serve
            - --config
            - config/config.yaml
            - --listen
            - 0.0.0.0:8080
            - --namespace
            - gpu-remediator
          workingDir: /etc/remediator
          env:
            - name: NVIDIA_VISIBLE_DEVICES
              value: void
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet:
              path: /healthz
              port: http
              scheme: HTTP
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
              scheme: HTTP
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
              scheme: HTTP
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 192Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          volumeMounts:
            - name: config
              mountPath: /etc/remediator/config
              readOnly: true
            - name: webhook
              mountPath: /etc/remediator/webhook
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: config
          configMap:
            name: gpu-remediator
        - name: webhook
          secret:
            secretName: gpu-remediator-webhook
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpu-remediator
  namespace: gpu-remediator
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: gpu-remediator
      app.kubernetes.io/component: controller
  policyTypes:
    - Ingress
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 8080
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpu-remediator-agent
  namespace: gpu-remediator-jobs
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: gpu-remediator-agent
  policyTypes:
    - Ingress
    - Egress
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 9402
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gpu-remediator
  namespace: gpu-remediator
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: gpu-remediator
      app.kubernetes.io/component: controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpu-remediator-events
  namespace: default
rules:
  - apiGroups:
      - ''
    resources:
      - events
    verbs:
      - create
      - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpu-remediator-jobs
  namespace: gpu-remediator-jobs
rules:
  - apiGroups:
      - batch
    resources:
      - jobs
    verbs:
      - get
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpu-remediator-leases
  namespace: gpu-remediator
rules:
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - get
      - create
      - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpu-remediator-events
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gpu-remediator-events
subjects:
  - kind: ServiceAccount
    name: gpu-remediator
    namespace: gpu-remediator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpu-remediator-jobs
  namespace: gpu-remediator-jobs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gpu-remediator-jobs
subjects:
  - kind: ServiceAccount
    name: gpu-remediator
    namespace: gpu-remediator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpu-remediator-leases
  namespace: gpu-remediator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gpu-remediator-leases
subjects:
  - kind: ServiceAccount
    name: gpu-remediator
    namespace: gpu-remediator
---
apiVersion: v1
kind: Service
metadata:
  name: gpu-remediator
  namespace: gpu-remediator
  labels:
    app.kubernetes.io/name: gpu-remediator
    app.kubernetes.io/component: controller
spec:
  selector:
    app.kubernetes.io/name: gpu-remediator
    app.kubernetes.io/component: controller
  ports:
    - name: http
      port: 8080
      targetPort: http
      appProtocol: http
