# Rendered by `make generate`. The chart's templates fill in the parts between at signs.
toolImages:
  dcgm: nvcr.io/nvidia/cloud-native/dcgm:4.4.2-1-ubuntu22.04
  nccl: ghcr.io/coreweave/nccl-tests:12.9.1-devel-ubuntu22.04-nccl2.30.4-1-2eedd7c
policy:
  apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: gpu-remediator-jobs
  spec:
    failurePolicy: Fail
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
    matchConditions:
      - name: sets-the-pod
        expression: oldObject == null || object.spec.template != oldObject.spec.template
      - name: could-not-delete-this-policy
        expression: "!('system:masters' in request.userInfo.groups)"
    variables:
      - name: ownImages
        expression: '[]'
      - name: toolImages
        expression: '[]'
      - name: tuning
        expression: '[]'
      - name: customChecks
        expression: '[]'
      - name: selector
        expression: '[]'
      - name: directories
        expression: '[]'
      - name: buckets
        expression: '[]'
      - name: pod
        expression: dyn(object.spec.template.spec)
      - name: containers
        expression: variables.pod.?initContainers.orValue([]) + variables.pod.containers
      - name: metadata
        expression: dyn(object.spec.template).?metadata.orValue({})
    validations:
      - expression: request.userInfo.username == 'system:serviceaccount:@@namespace@@:gpu-remediator'
        message: only the controller runs Jobs here
        reason: Forbidden
      - expression: size([variables.pod].map(it, it.filter(key, !(key in ["affinity","automountServiceAccountToken","containers","dnsPolicy","enableServiceLinks","hostNetwork","hostPID","hostname","imagePullSecrets","initContainers","nodeName","priorityClassName","restartPolicy","runtimeClassName","schedulerName","securityContext","subdomain","terminationGracePeriodSeconds","tolerations","volumes"])).join(', ')).filter(keys, keys != '')) == 0
        message: a pod has a field that ours do not
        reason: Forbidden
        messageExpression: "'a pod may not set ' + [variables.pod].map(it, it.filter(key, !(key in [\"affinity\",\"automountServiceAccountToken\",\"containers\",\"dnsPolicy\",\"enableServiceLinks\",\"hostNetwork\",\"hostPID\",\"hostname\",\"imagePullSecrets\",\"initContainers\",\"nodeName\",\"priorityClassName\",\"restartPolicy\",\"runtimeClassName\",\"schedulerName\",\"securityContext\",\"subdomain\",\"terminationGracePeriodSeconds\",\"tolerations\",\"volumes\"])).join(', ')).filter(keys, keys != '')[0]"
      - expression: size(variables.containers.map(it, it.filter(key, !(key in ["args","command","env","image","imagePullPolicy","name","resources","securityContext","terminationMessagePath","terminationMessagePolicy","volumeMounts"])).join(', ')).filter(keys, keys != '')) == 0
        message: a container has a field that ours do not
        reason: Forbidden
        messageExpression: "'a container may not set ' + variables.containers.map(it, it.filter(key, !(key in [\"args\",\"command\",\"env\",\"image\",\"imagePullPolicy\",\"name\",\"resources\",\"securityContext\",\"terminationMessagePath\",\"terminationMessagePolicy\",\"volumeMounts\"])).join(', ')).filter(keys, keys != '')[0]"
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
binding:
  apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: gpu-remediator-jobs
  spec:
    policyName: gpu-remediator-jobs
    validationActions:
      - Deny
