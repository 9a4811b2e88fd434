#!/usr/bin/env bash
# Runs ZooKeeper and three brokers on loopback until it is interrupted. `make cluster` calls it.
#
#   BROKER_PORTS     three ports (9092 9093 9094)
#   ZOOKEEPER_PORT   (2181)
#   CLUSTER_DIR      settings, logs and data, kept between runs (.tools/cluster)
#   MILLRACE_BINARY  (./millrace)
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
read -r -a ports <<<"${BROKER_PORTS:-9092 9093 9094}"
zookeeper_port=${ZOOKEEPER_PORT:-2181}
dir=${CLUSTER_DIR:-$root/.tools/cluster}
millrace=${MILLRACE_BINARY:-$root/millrace}
harness=$root/test/internal/harness
jars=$root/.tools/cluster-jars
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

# start NAME READY COMMAND... runs a server, and returns once its log holds READY.
start() {
	local name=$1 ready=$2 log=$dir/$1.log
	shift 2
	: >"$log"
	set -m # a process group of its own, which Ctrl-C does not reach
	"$@" >>"$log" 2>&1 </dev/null &
	pids+=($!)
	set +m
	until grep -q "$ready" "$log"; do
		if ! kill -0 $! 2>/dev/null; then
			echo "$name did not start. If its port is taken, set BROKER_PORTS or ZOOKEEPER_PORT. $log ends:" >&2
			grep -v '^[[:space:]]*at ' "$log" | tail -n 5 >&2
			exit 1
		fi
		sleep 0.1
	done
}

if [[ ! -d $jars ]]; then
	echo "Fetching ZooKeeper and Kafka's tools with Maven, once."
	mvn -q -B -f "$harness/pom.xml" org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies -DoutputDirectory="$jars.partial"
	mv "$jars.partial" "$jars"
fi

trap stop_all EXIT
trap 'echo; echo "Stopping."; exit 0' INT TERM HUP
mkdir -p "$dir"

cat >"$dir/zoo.cfg" <<END
dataDir=$dir/zookeeper
clientPortAddress=127.0.0.1
clientPort=$zookeeper_port
tickTime=1000
admin.enableServer=false
END
# It logs this line once it has bound its port, so the brokers never meet another ZooKeeper there.
start zookeeper 'Using checkIntervalMs' java -Xmx256m -Dlog.level=INFO -cp "$harness:$jars/*" \
	org.apache.zookeeper.server.ZooKeeperServerMain "$dir/zoo.cfg"

addresses=
for id in 1 2 3; do
	address=127.0.0.1:${ports[id - 1]:?BROKER_PORTS needs three ports}
	addresses+=${addresses:+,}$address
	cat >"$dir/broker-$id.properties" <<END
broker.id=$id
listeners=PLAINTEXT://$address
log.dirs=$dir/broker-$id
zookeeper.connect=127.0.0.1:$zookeeper_port
zookeeper.session.timeout.ms=6000
default.replication.factor=3
min.insync.replicas=2
millrace.http.listener=127.0.0.1:0
END
	start "broker-$id" 'broker started' "$millrace" serve "$dir/broker-$id.properties"
	echo "Broker $id is process $! on $address, with its console at $(sed -n 's/.* url=//p' "$dir/broker-$id.log")"
done

echo "Logs and data are in $dir"
echo "Ready on $addresses. Ctrl-C stops the cluster."
wait
