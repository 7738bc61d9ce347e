"""What the tools' containers run. Each leaves CHECK.out and CHECK.code under $RESULTS, and itself always succeeds.

The scripts are constants, so that an admission policy can pin them. They decide nothing: `remediator node check` does.
"""

_RECORD = r"""
record() {
  check=$1 limit=$2; shift 2
  timeout -s KILL "$limit" "$@" >>"$RESULTS/$check.out" 2>&1 </dev/null
  echo $? >"$RESULTS/$check.code"
}
"""

# Arguments: CHECK=SECONDS...
DCGM = (
    _RECORD
    + r"""
timeout -s KILL 60 nv-hostengine
for run; do
  case $run in
    dcgm-health=*)
      timeout -s KILL 30 dcgmi health -s a && sleep 60
      record dcgm-health "${run#*=}" dcgmi health -c -j ;;
    dcgm-diag-[123]=*)
      level=${run%=*}
      record "$level" "${run#*=}" dcgmi diag -r "${level##*-}" -j ;;
  esac
done
"""
)

_NCCL = (
    _RECORD
    + r"""
PATH=$PATH:/opt/nccl-tests/build:/usr/local/nvidia/bin:/usr/sbin
sweep="-b 2K -e 8G -f 4 -c 1"
gpus=$(timeout -s KILL 60 nvidia-smi -L | grep -c '^GPU ')
work=$(mktemp -d)
export NCCL_DEBUG=INFO NCCL_DEBUG_FILE="$work/nccl.%p" LD_LIBRARY_PATH
passed="-x NCCL_DEBUG -x NCCL_DEBUG_FILE -x LD_LIBRARY_PATH -x PATH"
tune() {
  for pair; do
    case ${pair%%=*} in
      *[!A-Za-z0-9_]*) ;;
      NCCL_*|UCX_*|FI_*) export "$pair"; passed="$passed -x ${pair%%=*}" ;;
    esac
  done
}
keep_log() {
  cat "$work"/nccl.* 2>/dev/null | grep -E 'WARN|Using network|GDRDMA|GPU Direct RDMA|NVLS' |
    sed 's/^.* NCCL /NCCL /; s/Channel [^ ]* : .* via /via /' | sort -u | head -n 200 >>"$RESULTS/$1.out"
}
"""
)

# Arguments: SECONDS NAME=VALUE...
NCCL = (
    _NCCL
    + r"""
seconds=$1; shift; tune "$@"
record nccl "$seconds" all_reduce_perf $sweep -g "$gpus"
keep_log nccl
"""
)

# Arguments: SECONDS PORT SELF MEMBER,MEMBER... NAME=VALUE...
# The first member starts one MPI rank for each GPU over ssh, then hands its output to the others, which ends them.
NCCL_GROUP = (
    _NCCL
    + r"""
seconds=$1 port=$2 self=$3 members=$(echo "$4" | tr , ' '); shift 4; tune "$@"
out=$RESULTS/nccl-group.out code=$RESULTS/nccl-group.code began=$(date +%s)
within() { [ $(($(date +%s) - began)) -lt "$1" ]; }
address_of() { getent ahosts "$1" | awk '{print $1; exit}'; }
give_up() { echo "$1" >>"$out"; echo 1 >"$code"; }
(umask 077; cp "$SSH_KEY" "$work/key") && ssh-keygen -y -P '' -f "$work/key" >"$work/key.pub" || {
  give_up "the Secret gpu-remediator-nccl has no usable ssh-privatekey"; exit 0; }

if [ "$self" != "${members%% *}" ]; then
  until address=$(address_of "$self"); [ -n "$address" ]; do
    within $((seconds / 2)) || { give_up "$self does not resolve"; exit 0; }
    sleep 1
  done
  mkdir -p /run/sshd
  "$(command -v sshd)" -D -e -f /dev/null -h "$work/key" -p "$port" -o "ListenAddress $address" -o "PidFile none" \
    -o "AuthorizedKeysFile $work/key.pub" -o "AuthenticationMethods publickey" -o "StrictModes no" \
    -o "DisableForwarding yes" -o "SetEnv PATH=$PATH LD_LIBRARY_PATH=$LD_LIBRARY_PATH" 2>"$work/sshd" &
  server=$!
  until [ -s "$code" ]; do
    kill -0 $server 2>/dev/null || give_up "sshd ended: $(tail -n 1 "$work/sshd")"
    within "$seconds" || give_up "the group's first member sent no result in time"
    sleep 1
  done
  kill $server 2>/dev/null
  exit 0
fi

echo "group $(cat "$work/key.pub")" >"$work/known"
printf '%s\n' "Port $port" "IdentityFile $work/key" "UserKnownHostsFile $work/known" "HostKeyAlias group" \
  "StrictHostKeyChecking yes" "BatchMode yes" "ConnectTimeout 10" "ServerAliveInterval 15" >"$work/ssh"
hosts=localhost:$gpus others=
for member in $members; do
  [ "$member" != "$self" ] || continue
  until address=$(address_of "$member"); [ -n "$address" ] && ssh -n -F "$work/ssh" "$address" mkdir -p "$work"; do
    within $((seconds / 2)) || { give_up "${member%%.*} could not be reached on port $port"; continue 2; }
    sleep 1
  done
  hosts=$hosts,$address:$gpus others="$others $address"
done
if [ ! -s "$code" ]; then
  device=$(awk '$2 == "00000000" {print $1; exit}' /proc/net/route)
  record nccl-group $((seconds * 2 / 5)) mpirun --allow-run-as-root -H "$hosts" --bind-to none $passed \
    --mca plm_rsh_args "-F $work/ssh" --mca plm_rsh_no_tree_spawn 1 --mca pml ob1 --mca btl tcp,self \
    --mca coll ^hcoll,ucc ${device:+--mca btl_tcp_if_include $device --mca oob_tcp_if_include $device} \
    all_reduce_perf $sweep -g 1
  keep_log nccl-group
fi
for address in $others; do
  ssh -F "$work/ssh" "$address" "cat >$out; echo $(cat "$code") >$code" <"$out"
done
exit 0
"""
)

# Arguments: CHECK SECONDS COMMAND...
CUSTOM = _RECORD + 'record "$@"\n'


def escaped(text: str) -> str:
    """The kubelet expands $(NAME) in a container's command and arguments, and turns $$ into $."""
    return text.replace("$", "$$")
