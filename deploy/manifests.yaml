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
  validations:
    - expression: variables.controller || !has(object.spec.again) || (oldObject != null && has(oldObject.spec.again) && object.spec.again == oldObject.spec.again) || object.spec.again.by == variables.caller
      message: spec.again's `by` must be your own user name
      messageExpression: "\"spec.again's `by` must be your own user name, \" + variables.caller"
      reason: Forbidden
    - expression: variables.controller || !has(object.spec.cancel) || (oldObject != null && has(oldObject.spec.cancel) && object.spec.cancel == oldObject.spec.cancel) || object.spec.cancel.by == variables.caller
      message: spec.cancel's `by` must be your own user name
      messageExpression: "\"spec.cancel's `by` must be your own user name, \" + variables.caller"
      reason: Forbidden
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
  variables:
    - expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
      name: controller
    - expression: "size(request.userInfo.username) <= 253 ? request.userInfo.username : request.userInfo.username.substring(0, 252) + '…'"
      name: caller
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
  validations:
    - expression: size(variables.decisions) >= size(variables.decisionsBefore) && variables.places.all(i, i >= size(variables.decisionsBefore) || variables.decisions[i] == variables.decisionsBefore[i])
      message: spec.decisions can only be added to
      reason: Forbidden
    - expression: variables.controller || variables.places.all(i, i < size(variables.decisionsBefore) || variables.decisions[i].by == variables.caller)
      message: a new decision's `by` must be your own user name
      messageExpression: "\"a new decision's `by` must be your own user name, \" + variables.caller"
      reason: Forbidden
    - expression: variables.controller || variables.findings == variables.findingsBefore
      message: only the controller writes spec.findings; ask for a repair with `remediator repair`
      reason: Forbidden
    - expression: variables.controller || oldObject != null || (size(variables.decisions) == 1 && variables.decisions[0].verb in ['request', 'return'])
      message: a person opens a repair with one decision, whose verb is request or return
      reason: Forbidden
    - expression: variables.controller || !has(object.metadata.ownerReferences)
      message: a repair has no owner, because it outlives its node
      reason: Forbidden
  variables:
    - expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
      name: controller
    - expression: "size(request.userInfo.username) <= 253 ? request.userInfo.username : request.userInfo.username.substring(0, 252) + '…'"
      name: caller
    - expression: 'has(object.spec.decisions) ? object.spec.decisions : []'
      name: decisions
    - expression: 'oldObject != null && has(oldObject.spec.decisions) ? oldObject.spec.decisions : []'
      name: decisionsBefore
    - expression: 'has(object.spec.findings) ? object.spec.findings : []'
      name: findings
    - expression: 'oldObject != null && has(oldObject.spec.findings) ? oldObject.spec.findings : []'
      name: findingsBefore
    - expression: '[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31].filter(i, i < size(variables.decisions))'
      name: places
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
    - expression: variables.metadata.?annotations.orValue({}).all(key, key.startsWith('nvidia.cdi.k8s.io/container.') && variables.metadata.annotations[key] == 'management.nvidia.com/gpu=all') && variables.metadata.?labels.orValue({}).all(key, key.startsWith('gpu-remediator.io/') || key in ["batch.kubernetes.io/controller-uid","batch.kubernetes.io/job-name","controller-uid","job-name"])
      message: a pod has only our labels, and no annotation but the one that asks for the GPUs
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
    - expression: "size(variables.pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) > 0 && variables.pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.value().all(term, (size(variables.selector) > 0 ? variables.selector.all(r, term.?matchExpressions.orValue([]).exists(e, e.key == r[0] && e.operator == r[1] && e.?values.orValue(['']) == r[2].split(','))) : [[\"nvidia.com/gpu.present\",\"In\",\"true\"]].all(r, term.?matchExpressions.orValue([]).exists(e, e.key == r[0] && e.operator == r[1] && e.?values.orValue(['']) == r[2].split(',')))) || [[\"gpu-remediator.io/state\",\"Exists\",\"\"]].all(r, term.?matchExpressions.orValue([]).exists(e, e.key == r[0] && e.operator == r[1] && e.?values.orValue(['']) == r[2].split(','))))"
      message: a pod's required node affinity does not hold it to the managed nodes
      reason: Forbidden
    - expression: "variables.containers.all(c, c.?command.orValue([]) != ['remediator'] || c.args[1] != 'capture' || (size(c.args) % 2 == 0 && size(c.args) <= 14 && [2, 4, 6, 8, 10, 12].all(i, i >= size(c.args) || c.args[i] in [\"--boot-id\",\"--deadline\",\"--name\",\"--node\",\"--seconds\"] || (c.args[i] == '--directory' && string(c.args[i + 1]) in variables.directories) || (c.args[i] == '--upload' && variables.buckets.map(url, (url.find('^https?://[^/]+').lowerAscii() + '/').replace((url.find('^https?://[^/]+').startsWith('https') ? ':443/' : ':80/'), '/') + (url + '/').substring(size(url.find('^https?://[^/]+')) + 1)).map(url, url.replace('=', '%3D')).exists(url, string(c.args[i + 1]).startsWith(url) && string(c.args[i + 1]).substring(size(url)).matches('^[a-z0-9][a-z0-9.-]*/[a-z0-9][a-z0-9.-]*[.]tar[?][^#]*$'))))))"
      message: a capture goes only where the config's diagnostics say
      reason: Forbidden
    - expression: variables.containers.all(c, ['limits', 'requests'].all(kind, c.?resources[?kind].orValue({}).all(name, name.startsWith('nvidia.com/'))))
      message: a container asks for nothing but GPUs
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
    - expression: '[]'
      name: selector
    - expression: '[]'
      name: directories
    - expression: '[]'
      name: buckets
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
  name: gpu-remediator-machines
spec:
  failurePolicy: Fail
  matchConditions:
    - expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
      name: controller
  matchConstraints:
    resourceRules:
      - apiGroups:
          - cluster.x-k8s.io
        apiVersions:
          - '*'
        operations:
          - UPDATE
          - DELETE
        resources:
          - machines
  validations:
    - expression: request.operation == 'UPDATE' && request.namespace + '/' + dyn(oldObject).spec.clusterName in variables.clusters
      message: the controller changes only the Machines of the clusters that the config names
      reason: Forbidden
    - expression: request.operation != 'UPDATE' || (dyn(object).?spec == dyn(oldObject).?spec && dyn(object).?metadata.?labels == dyn(oldObject).?metadata.?labels && dyn(object).?metadata.?ownerReferences == dyn(oldObject).?metadata.?ownerReferences && dyn(object).?metadata.?finalizers == dyn(oldObject).?metadata.?finalizers && dyn(object).?status == dyn(oldObject).?status && (variables.newAnnotations.filter(key, !(key in variables.oldAnnotations) || variables.oldAnnotations[key] != variables.newAnnotations[key]) + variables.oldAnnotations.filter(key, !(key in variables.newAnnotations))).all(key, key.startsWith('gpu-remediator.io/') || key in ['cluster.x-k8s.io/remediate-machine', 'cluster.x-k8s.io/skip-remediation']))
      message: the controller changes only a Machine's gpu-remediator.io annotations, cluster.x-k8s.io/remediate-machine, cluster.x-k8s.io/skip-remediation
      reason: Forbidden
    - expression: "!(variables.newAnnotations[?'cluster.x-k8s.io/remediate-machine'] != variables.oldAnnotations[?'cluster.x-k8s.io/remediate-machine']) || dyn(oldObject).metadata.?ownerReferences.orValue([]).exists(it, it.kind == 'MachineSet')"
      message: the controller has only a MachineSet's Machines replaced
      reason: Forbidden
  variables:
    - expression: '[]'
      name: clusters
    - expression: dyn(object).metadata.?annotations.orValue({})
      name: newAnnotations
    - expression: dyn(oldObject).metadata.?annotations.orValue({})
      name: oldAnnotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-node-claims
spec:
  failurePolicy: Fail
  matchConditions:
    - expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
      name: controller
  matchConstraints:
    resourceRules:
      - apiGroups:
          - karpenter.sh
        apiVersions:
          - '*'
        operations:
          - UPDATE
          - DELETE
        resources:
          - nodeclaims
  validations:
    - expression: variables.selector.all(r, !(r[0] in dyn(oldObject.metadata.?labels.orValue({}))) || (r[0] in dyn(oldObject.metadata.?labels.orValue({})) && (r[1].contains('Exist') || dyn(oldObject.metadata.?labels.orValue({}))[r[0]] in r[2].split(','))) == (r[1] in ['In', 'Exists']))
      message: the controller changes only the NodeClaims of the nodes that it manages
      reason: Forbidden
    - expression: "!dyn(oldObject).?status.?capacity.hasValue() || dyn(oldObject).?status.?capacity.value().exists(name, name.contains('gpu') && string(dyn(oldObject).?status.?capacity.value()[name]) != '0')"
      message: the controller changes only NodeClaims with GPUs
      reason: Forbidden
    - expression: request.operation != 'UPDATE' || (dyn(object).?spec == dyn(oldObject).?spec && dyn(object).?metadata.?labels == dyn(oldObject).?metadata.?labels && dyn(object).?metadata.?ownerReferences == dyn(oldObject).?metadata.?ownerReferences && dyn(object).?metadata.?finalizers == dyn(oldObject).?metadata.?finalizers && dyn(object).?status == dyn(oldObject).?status && (variables.newAnnotations.filter(key, !(key in variables.oldAnnotations) || variables.oldAnnotations[key] != variables.newAnnotations[key]) + variables.oldAnnotations.filter(key, !(key in variables.newAnnotations))).all(key, key.startsWith('gpu-remediator.io/') || key in []))
      message: the controller changes only a NodeClaim's gpu-remediator.io annotations
      reason: Forbidden
  variables:
    - expression: '[]'
      name: selector
    - expression: dyn(object).metadata.?annotations.orValue({})
      name: newAnnotations
    - expression: dyn(oldObject).metadata.?annotations.orValue({})
      name: oldAnnotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-nodes
spec:
  failurePolicy: Fail
  matchConditions:
    - expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
      name: controller
  matchConstraints:
    resourceRules:
      - apiGroups:
          - ''
        apiVersions:
          - '*'
        operations:
          - UPDATE
        resources:
          - nodes
          - nodes/status
  validations:
    - expression: "(size(variables.selector) > 0 ? variables.selector.all(r, (r[0] in variables.oldLabels && (r[1].contains('Exist') || variables.oldLabels[r[0]] in r[2].split(','))) == (r[1] in ['In', 'Exists'])) : [[\"nvidia.com/gpu.present\",\"In\",\"true\"]].all(r, (r[0] in variables.oldLabels && (r[1].contains('Exist') || variables.oldLabels[r[0]] in r[2].split(','))) == (r[1] in ['In', 'Exists'])) || variables.oldStatus.?capacity.orValue({}).exists(name, [\"nvidia.com/gpu\", \"nvidia.com/mig-\", \"amd.com/gpu\"].exists(prefix, name.startsWith(prefix)) && variables.oldStatus.capacity[name] != '0')) || 'gpu-remediator.io/changes' in variables.oldAnnotations || (variables.oldStatus.?conditions.orValue([]).filter(it, it.type == 'GpuRepair').exists(it, it.status == 'True' || it.?reason.orValue('') in ['LeftCordoned', 'RecordDeleted']) && variables.newStatus.?conditions.orValue([]).filter(it, it.type == 'GpuRepair').all(it, it.status != 'True') && variables.newLabels == variables.oldLabels && variables.newAnnotations == variables.oldAnnotations && variables.newSpec == variables.oldSpec) || (variables.newTaints != variables.oldTaints && variables.newTaints == variables.oldTaints.filter(it, !(it.key == 'gpu-remediator.io/probation' && it.effect == 'PreferNoSchedule')) && (variables.newSpec.filter(key, !(key in variables.oldSpec) || variables.oldSpec[key] != variables.newSpec[key]) + variables.oldSpec.filter(key, !(key in variables.newSpec))).all(key, key == 'taints') && variables.newLabels == variables.oldLabels && variables.newAnnotations == variables.oldAnnotations && variables.newStatus == variables.oldStatus)"
      message: the controller changes only the Nodes that it manages
      reason: Forbidden
    - expression: (variables.newLabels.filter(key, !(key in variables.oldLabels) || variables.oldLabels[key] != variables.newLabels[key]) + variables.oldLabels.filter(key, !(key in variables.newLabels))).all(key, key.startsWith('gpu-remediator.io/') || ([variables.oldLabels[?key].orValue(''), variables.newLabels[?key].orValue('')].all(it, it in ['true', 'false']) && (key in ["nvidia.com/gpu.deploy.device-plugin", "nvidia.com/gpu.deploy.dra-driver", "nvidia.com/gpu.deploy.dra-validator", "nvidia.com/gpu.deploy.dcgm", "nvidia.com/gpu.deploy.dcgm-exporter", "nvidia.com/gpu.deploy.dcgm-dra", "nvidia.com/gpu.deploy.dcgm-exporter-dra", "nvidia.com/gpu.deploy.gpu-feature-discovery", "nvidia.com/gpu.deploy.client"] + variables.pauseLabels || '"' + key + '":{"old":"true","ours":"false"}' in variables.oldPaused))) && variables.newPaused.all(it, it in variables.oldPaused || it.split('"')[1] in ["nvidia.com/gpu.deploy.device-plugin", "nvidia.com/gpu.deploy.dra-driver", "nvidia.com/gpu.deploy.dra-validator", "nvidia.com/gpu.deploy.dcgm", "nvidia.com/gpu.deploy.dcgm-exporter", "nvidia.com/gpu.deploy.dcgm-dra", "nvidia.com/gpu.deploy.dcgm-exporter-dra", "nvidia.com/gpu.deploy.gpu-feature-discovery", "nvidia.com/gpu.deploy.client"] + variables.pauseLabels)
      message: the controller changes only a Node's gpu-remediator.io labels, and those that a reset pauses
      reason: Forbidden
    - expression: (variables.newAnnotations.filter(key, !(key in variables.oldAnnotations) || variables.oldAnnotations[key] != variables.newAnnotations[key]) + variables.oldAnnotations.filter(key, !(key in variables.newAnnotations))).all(key, key.startsWith('gpu-remediator.io/') || key in ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"])
      message: the controller changes only a Node's gpu-remediator.io annotations, and those that keep autoscalers off it
      reason: Forbidden
    - expression: "variables.oldTaints.all(it, it in variables.newTaints || it.key in [\"gpu-remediator.io/degraded\", \"node.kubernetes.io/out-of-service\"] || (it.key == 'gpu-remediator.io/probation' && it.effect == 'PreferNoSchedule')) && variables.newTaints.all(it, it in variables.oldTaints || it == dyn({\"key\": dyn(\"gpu-remediator.io/degraded\"), \"effect\": dyn(\"PreferNoSchedule\")}) || (it.key == 'gpu-remediator.io/probation' && it.effect == 'PreferNoSchedule') || (it == dyn({\"key\": dyn(\"node.kubernetes.io/out-of-service\"), \"value\": dyn(\"nodeshutdown\"), \"effect\": dyn(\"NoExecute\")}) && variables.oldTaints.exists(other, other.key == 'node.cloudprovider.kubernetes.io/shutdown')))"
      message: the controller changes only its own taints
      reason: Forbidden
    - expression: (variables.newSpec.filter(key, !(key in variables.oldSpec) || variables.oldSpec[key] != variables.newSpec[key]) + variables.oldSpec.filter(key, !(key in variables.newSpec))).all(key, key in ['unschedulable', 'taints']) && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences && object.metadata.?finalizers == oldObject.metadata.?finalizers
      message: the controller changes only a Node's cordon, taints, labels and annotations
      reason: Forbidden
    - expression: (variables.newStatus.filter(key, !(key in variables.oldStatus) || variables.oldStatus[key] != variables.newStatus[key]) + variables.oldStatus.filter(key, !(key in variables.newStatus))).all(key, key == 'conditions') && variables.newConditions.all(it, it in variables.oldConditions) && variables.oldConditions.all(it, it in variables.newConditions)
      message: the controller changes only a Node's conditions, and of those only GpuRepair
      reason: Forbidden
  variables:
    - expression: '[]'
      name: selector
    - expression: '[]'
      name: pauseLabels
    - expression: dyn(object).metadata.?labels.orValue({})
      name: newLabels
    - expression: dyn(object).metadata.?annotations.orValue({})
      name: newAnnotations
    - expression: dyn(object).?spec.orValue({})
      name: newSpec
    - expression: dyn(object).?status.orValue({})
      name: newStatus
    - expression: variables.newSpec.?taints.orValue([])
      name: newTaints
    - expression: dyn(object).?status.?conditions.orValue([]).filter(it, it.type != 'GpuRepair')
      name: newConditions
    - expression: string(variables.newAnnotations[?'gpu-remediator.io/changes'].orValue('')).findAll("\"[^\"]+\":\\{\"old\":\"true\",\"ours\":\"false\"\\}")
      name: newPaused
    - expression: dyn(oldObject).metadata.?labels.orValue({})
      name: oldLabels
    - expression: dyn(oldObject).metadata.?annotations.orValue({})
      name: oldAnnotations
    - expression: dyn(oldObject).?spec.orValue({})
      name: oldSpec
    - expression: dyn(oldObject).?status.orValue({})
      name: oldStatus
    - expression: variables.oldSpec.?taints.orValue([])
      name: oldTaints
    - expression: dyn(oldObject).?status.?conditions.orValue([]).filter(it, it.type != 'GpuRepair')
      name: oldConditions
    - expression: string(variables.oldAnnotations[?'gpu-remediator.io/changes'].orValue('')).findAll("\"[^\"]+\":\\{\"old\":\"true\",\"ours\":\"false\"\\}")
      name: oldPaused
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
  validations:
    - expression: variables.controller || !has(object.spec.paused) || (oldObject != null && has(oldObject.spec.paused) && object.spec.paused == oldObject.spec.paused) || object.spec.paused.by == variables.caller
      message: spec.paused's `by` must be your own user name
      messageExpression: "\"spec.paused's `by` must be your own user name, \" + variables.caller"
      reason: Forbidden
    - expression: variables.controller || !has(object.spec.breakerReset) || (oldObject != null && has(oldObject.spec.breakerReset) && object.spec.breakerReset == oldObject.spec.breakerReset) || object.spec.breakerReset.by == variables.caller
      message: spec.breakerReset's `by` must be your own user name
      messageExpression: "\"spec.breakerReset's `by` must be your own user name, \" + variables.caller"
      reason: Forbidden
  variables:
    - expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
      name: controller
    - expression: "size(request.userInfo.username) <= 253 ? request.userInfo.username : request.userInfo.username.substring(0, 252) + '…'"
      name: caller
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-pods
spec:
  failurePolicy: Fail
  matchConditions:
    - expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
      name: controller
  matchConstraints:
    resourceRules:
      - apiGroups:
          - ''
        apiVersions:
          - '*'
        operations:
          - UPDATE
          - DELETE
        resources:
          - pods
          - pods/status
  validations:
    - expression: request.?subResource.orValue('') == 'status' || request.operation != 'UPDATE' || (dyn(object).?spec == dyn(oldObject).?spec && dyn(object).?metadata.?labels == dyn(oldObject).?metadata.?labels && dyn(object).?metadata.?ownerReferences == dyn(oldObject).?metadata.?ownerReferences && dyn(object).?metadata.?finalizers == dyn(oldObject).?metadata.?finalizers && dyn(object).?status == dyn(oldObject).?status && (variables.newAnnotations.filter(key, !(key in variables.oldAnnotations) || variables.oldAnnotations[key] != variables.newAnnotations[key]) + variables.oldAnnotations.filter(key, !(key in variables.newAnnotations))).all(key, key.startsWith('gpu-remediator.io/') || key in []))
      message: the controller changes only a Pod's gpu-remediator.io annotations
      reason: Forbidden
    - expression: "!(request.?subResource.orValue('') == 'status') || (dyn(object).?spec == dyn(oldObject).?spec && dyn(object).?metadata.?labels == dyn(oldObject).?metadata.?labels && dyn(object).?metadata.?ownerReferences == dyn(oldObject).?metadata.?ownerReferences && dyn(object).?metadata.?finalizers == dyn(oldObject).?metadata.?finalizers && dyn(object).?metadata.?annotations == dyn(oldObject).?metadata.?annotations && (variables.newStatus.filter(key, !(key in variables.oldStatus) || variables.oldStatus[key] != variables.newStatus[key]) + variables.oldStatus.filter(key, !(key in variables.newStatus))).all(key, key == 'conditions') && variables.newStatus.?conditions.orValue([]).exists(it, it.type == 'DisruptionTarget' && it.status == 'True' && it.?reason.orValue('') == 'DeletionByGpuRemediator') && variables.newStatus.?conditions.orValue([]).all(it, it in variables.oldStatus.?conditions.orValue([]) || (it.type == 'DisruptionTarget' && it.status == 'True' && it.?reason.orValue('') == 'DeletionByGpuRemediator')) && variables.oldStatus.?conditions.orValue([]).all(it, it in variables.newStatus.?conditions.orValue([]) || it.type == 'DisruptionTarget'))"
      message: the controller changes a Pod's status only to set DisruptionTarget
      reason: Forbidden
    - expression: "!(request.operation == 'DELETE' || request.?subResource.orValue('') == 'status') || has(oldObject.metadata.deletionTimestamp) || (dyn(oldObject).spec.containers + dyn(oldObject).spec.?initContainers.orValue([])).exists(c, c.?resources.?limits.orValue({}).exists(name, name.contains('/'))) || has(dyn(oldObject).spec.resourceClaims) || [\"gpu-fraction\", \"gpu-memory\"].exists(key, key in variables.oldAnnotations)"
      message: the controller deletes only a Pod that has a device or is already terminating, and marks no other for it
      reason: Forbidden
  variables:
    - expression: dyn(object).?status.orValue({})
      name: newStatus
    - expression: dyn(oldObject).?status.orValue({})
      name: oldStatus
    - expression: dyn(object).metadata.?annotations.orValue({})
      name: newAnnotations
    - expression: dyn(oldObject).metadata.?annotations.orValue({})
      name: oldAnnotations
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
  validations:
    - expression: variables.controller
      message: only the controller writes status
      reason: Forbidden
  variables:
    - expression: request.userInfo.username == 'system:serviceaccount:gpu-remediator:gpu-remediator'
      name: controller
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
  name: gpu-remediator-machines
spec:
  policyName: gpu-remediator-machines
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-node-claims
spec:
  policyName: gpu-remediator-node-claims
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-nodes
spec:
  policyName: gpu-remediator-nodes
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
      - resource.k8s.io
    resources:
      - resourceslices
    verbs:
      - list
      - watch
  - apiGroups:
      - node.k8s.io
    resources:
      - runtimeclasses
    verbs:
      - get
    resourceNames:
      - nvidia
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
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: nvidia.com/gpu.present
                    operator: In
                    values:
                      - 'true'
              - matchExpressions:
                  - key: cloud.google.com/gke-accelerator
                    operator: Exists
              - matchExpressions:
                  - key: kubernetes.azure.com/accelerator
                    operator: In
                    values:
                      - nvidia
              - matchExpressions:
                  - key: karpenter.k8s.aws/instance-gpu-manufacturer
                    operator: In
                    values:
                      - nvidia
              - matchExpressions:
                  - key: eks.amazonaws.com/instance-gpu-manufacturer
                    operator: In
                    values:
                      - nvidia
              - matchExpressions:
                  - key: k8s.amazonaws.com/accelerator
                    operator: Exists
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
            - name: sys
              mountPath: /sys
              readOnly: true
      volumes:
        - name: sys
          hostPath:
            path: /sys
            type: Directory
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
kind: Role
metadata:
  name: gpu-remediator-privileged
  namespace: gpu-remediator-jobs
rules:
  - apiGroups:
      - security.openshift.io
    resources:
      - securitycontextconstraints
    verbs:
      - use
    resourceNames:
      - privileged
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
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpu-remediator-privileged
  namespace: gpu-remediator-jobs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gpu-remediator-privileged
subjects:
  - kind: ServiceAccount
    name: default
    namespace: gpu-remediator-jobs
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
