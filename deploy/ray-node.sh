#!/bin/sh
# Starts Ray on one machine of a mayirun cluster, and stays in the foreground. See docs/cluster.md.
#   On the server's machine:  ray-node.sh head THIS_ADDRESS
#   On each of the others:    ray-node.sh HEAD_ADDRESS THIS_ADDRESS
# More arguments go to `ray start`. The `ray` on the PATH must be the one beside mayirun.
set -eu
[ $# -ge 2 ] || { sed -n '2,5s/^# //p' "$0" >&2; exit 2; }
head=$1 address=$2
shift 2

export RAY_AUTH_TOKEN_PATH="${RAY_AUTH_TOKEN_PATH:-$HOME/.ray/auth_token}"
[ -s "$RAY_AUTH_TOKEN_PATH" ] || { echo "Put the cluster's token in $RAY_AUTH_TOKEN_PATH." >&2; exit 1; }
export RAY_AUTH_MODE=token
export RAY_worker_niceness=0  # What enforces the limits must not rank below the code.
export RAY_memory_monitor_refresh_ms=0  # Ray would end all of a node's runs because of one.
export RAY_enable_worker_prestart=0  # mayirun needs two processes, not one for each core.

# Only pieces of files pass through the object store, which would otherwise reserve a third of the memory.
set -- --block --disable-usage-stats --node-ip-address="$address" --object-store-memory=500000000 "$@"
if [ "$head" = head ]; then
    # A node that is cut off counts as lost after about 20 s, where Ray's default is a minute.
    export RAY_health_check_period_ms="${RAY_health_check_period_ms:-2000}"
    export RAY_health_check_timeout_ms="${RAY_health_check_timeout_ms:-3000}"
    export RAY_health_check_failure_threshold="${RAY_health_check_failure_threshold:-4}"
    exec ray start --head --num-cpus=0 --include-dashboard=false "$@"
fi
exec ray start --address="$head:6379" "$@"
