#!/usr/bin/env bash
# Replaces the pods of statefulset.yaml that are out of date. Run it after `kubectl apply`; its arguments go to kubectl:
#
#   deploy/roll.sh --namespace shop
#
# It evicts the pods, so the disruption budget holds each back until all the others are ready. It can be interrupted and run again.
set -euo pipefail

options=("$@")
kube() { kubectl ${options[@]+"${options[@]}"} "$@"; }

evict() {
	local answer
	if answer=$(kube create --raw "/api/v1/namespaces/$namespace/pods/$1/eviction" -f - 2>&1 \
		<<<"{\"apiVersion\": \"policy/v1\", \"kind\": \"Eviction\", \"metadata\": {\"name\": \"$1\"}}"); then
		echo "$1 is being replaced"
	elif [[ $answer == *TooManyRequests* ]]; then
		echo "$1 waits until the others are ready"
	elif [[ $answer != *NotFound* ]]; then
		echo "$answer" >&2
		exit 1
	fi
}

fields=$(kube get statefulset millrace -o jsonpath='{.metadata.namespace} {.metadata.generation} {.spec.replicas}')
read -r namespace generation replicas <<<"$fields"
kube wait statefulset/millrace --for=jsonpath='{.status.observedGeneration}'="$generation"
revision=$(kube get statefulset millrace -o jsonpath='{.status.updateRevision}')

while true; do
	outdated=$(kube get pods -l "app.kubernetes.io/name=millrace,controller-revision-hash!=$revision" \
		-o jsonpath='{.items[*].metadata.name}')
	[[ $outdated ]] || break
	# Each is tried, as a pod that is down may need the update to come back.
	for pod in $outdated; do
		evict "$pod"
	done
	sleep 5
done
kube wait statefulset/millrace --for=jsonpath='{.status.availableReplicas}'="$replicas" --timeout=24h
