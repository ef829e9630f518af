#!/usr/bin/env bash
# Runs a command beside a one-node Slurm on loopback, and stops that Slurm afterwards.
# Usage, as root: one_node_slurm.sh COMMAND [ARGUMENT ...]
set -euo pipefail

state=$(mktemp -d)
chmod 755 "$state"
daemons=()
stop() {
    timeout 10 scancel --user root 2>/dev/null || true
    for _ in $(seq 50); do
        [ -z "$(timeout 5 squeue --noheader 2>/dev/null)" ] && break
        sleep 0.2
    done
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$state"
}
trap stop EXIT

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$(free_port)
SlurmdPort=$(free_port)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES
CONF

(umask 077 && head -c 128 /dev/urandom >"$state/munge.key")
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" >>"$state/log" 2>&1 &
daemons+=($!)
for _ in $(seq 50); do [ -S "$state/munge.socket" ] || sleep 0.1; done
slurmctld -D >>"$state/log" 2>&1 &
daemons+=($!)
slurmd -D -N localhost >>"$state/log" 2>&1 &
daemons+=($!)

until [ "$(timeout 5 sinfo --noheader --format %t 2>/dev/null)" = idle ]; do
    if ((SECONDS > 60)); then
        cat "$state/log" >&2
        exit 1
    fi
    sleep 0.2
done
"$@"
