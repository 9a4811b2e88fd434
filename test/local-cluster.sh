#!/usr/bin/env bash
# Runs three brokers on loopback until it is interrupted. `make cluster` calls it.
#
#   BROKER_PORTS     three ports (9092 9093 9094)
#   QUORUM_PORTS     three more (9192 9193 9194)
#   CLUSTER_DIR      settings, logs and data, kept between runs (.tools/cluster)
#   MILLRACE_BINARY  (./millrace)
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
read -r -a ports <<<"${BROKER_PORTS:-9092 9093 9094}"
read -r -a quorum_ports <<<"${QUORUM_PORTS:-9192 9193 9194}"
dir=${CLUSTER_DIR:-$root/.tools/cluster}
millrace=${MILLRACE_BINARY:-$root/millrace}
pids=()

# Last first, and one at a time, so that each broker can hand its partitions over.
stop_all() {
	trap '' INT TERM HUP
	local i
	for ((i = ${#pids[@]} - 1; i >= 0; i--)); do
		kill -TERM "${pids[i]}" 2>/dev/null || true
		wait "${pids[i]}" 2>/dev/null || true
	done
}

give_up() {
	echo "Broker $1 did not start. If a port is taken, set BROKER_PORTS or QUORUM_PORTS. $dir/broker-$1.log ends:" >&2
	tail -n 5 "$dir/broker-$1.log" >&2
	exit 1
}

# await ID also watches the others, as none starts without them the first time.
await() {
	local other
	until grep -q 'broker started' "$dir/broker-$1.log"; do
		for other in 1 2 3; do
			kill -0 "${pids[other - 1]}" 2>/dev/null || give_up $other
		done
		((SECONDS < 60)) || give_up "$1"
		sleep 0.1
	done
}

trap stop_all EXIT
trap 'echo; echo "Stopping."; exit 0' INT TERM HUP
mkdir -p "$dir"

addresses= voters=
for id in 1 2 3; do
	addresses+=${addresses:+,}127.0.0.1:${ports[id - 1]:?BROKER_PORTS needs three ports}
	voters+=${voters:+,}$id@127.0.0.1:${quorum_ports[id - 1]:?QUORUM_PORTS needs three ports}
done

for id in 1 2 3; do
	cat >"$dir/broker-$id.properties" <<END
node.id=$id
process.roles=broker,controller
listeners=PLAINTEXT://127.0.0.1:${ports[id - 1]},CONTROLLER://127.0.0.1:${quorum_ports[id - 1]}
controller.listener.names=CONTROLLER
controller.quorum.voters=$voters
log.dirs=$dir/broker-$id
default.replication.factor=3
min.insync.replicas=2
millrace.http.listener=127.0.0.1:0
END
	: >"$dir/broker-$id.log"
	set -m # a process group of its own, which Ctrl-C does not reach
	"$millrace" serve "$dir/broker-$id.properties" >>"$dir/broker-$id.log" 2>&1 </dev/null &
	pids+=($!)
	set +m
done

for id in 1 2 3; do
	await $id
	echo "Broker $id is process ${pids[id - 1]} on 127.0.0.1:${ports[id - 1]}, with its console at $(sed -n 's/.* url=//p' "$dir/broker-$id.log")"
done

echo "Logs and data are in $dir"
echo "Ready on $addresses. Ctrl-C stops the cluster."
wait
