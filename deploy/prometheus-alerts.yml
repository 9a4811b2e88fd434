# Alert rules for Prometheus: add this file to rule_files. They take the brokers of one cluster to be one job,
# or on Kubernetes one namespace of a job. Either the job's name begins with "millrace", or the targets have the pods'
# labels, as they do when found by their annotations. docs/operations.md says what to do about each alert.
# Every rule fires without a login too: lag that the scraper may not see by name comes in series without a group.
groups:
  - name: millrace
    rules:
      - alert: MillraceBrokerDown
        expr: up{job=~"millrace.*"} == 0 or up{app_kubernetes_io_name="millrace"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer scrapes."}

      - alert: MillraceBrokerNotRunning
        expr: kafka_server_kafkaserver_brokerstate != 3
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has been starting or stopping for 15 minutes."}

      - alert: MillraceNotOneController
        expr: sum by (job, namespace) (kafka_controller_kafkacontroller_activecontrollercount) != 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.job }} has {{ $value }} controllers."}

      - alert: MillraceQuorumLeaderless
        expr: millrace_quorum_has_leader == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} reaches no leader of the quorum, so no metadata can change."}

      - alert: MillraceVoterMissing
        expr: max by (job, namespace) (millrace_quorum_voters - millrace_quorum_voters_voting) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} voters of {{ $labels.job }} do not vote."}

      - alert: MillraceOfflinePartitions
        expr: sum by (job, namespace) (kafka_controller_kafkacontroller_offlinepartitionscount) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} partitions of {{ $labels.job }} have no leader."}

      - alert: MillraceUnderMinISR
        expr: kafka_server_replicamanager_underminisrpartitioncount > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} partitions on {{ $labels.instance }} refuse writes with acks=all."}

      - alert: MillraceUnderReplicated
        expr: kafka_server_replicamanager_underreplicatedpartitions > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} partitions on {{ $labels.instance }} have a replica out of sync."}

      - alert: MillraceISRFlapping
        expr: rate(kafka_server_replicamanager_isrshrinks_total[10m]) > 0 and rate(kafka_server_replicamanager_isrexpands_total[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Followers of {{ $labels.instance }} keep falling out of sync and coming back."}

      - alert: MillraceUncleanElection
        expr: increase(kafka_controller_controllerstats_uncleanleaderelections_total[10m]) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has elected a leader that was not in sync. Records may be lost."}

      - alert: MillraceStorageOffline
        expr: kafka_log_logmanager_offlinelogdirectorycount > 0 or kafka_server_replicamanager_offlinereplicacount > 0 or millrace_faults{kind=~"directory-offline|abandoned|set-aside|offline"} > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has a failed log directory, or a log that it cannot serve."}

      - alert: MillraceDiskStalled
        expr: millrace_faults{kind=~"stalled"} > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "A disk of {{ $labels.instance }} does not answer."}

      - alert: MillraceDiskFull
        expr: millrace_faults{kind=~"disk-full"} > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "A disk of {{ $labels.instance }} is full, and producers are refused."}

      - alert: MillraceLogDamaged
        expr: millrace_faults{kind=~"damaged"} > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has {{ $value }} damaged stretches that no other replica has mended."}

      - alert: MillraceDamageFound
        expr: increase(millrace_scrub_damage_found_total[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has found damage in its logs. Even if that is mended, a disk may be failing."}

      - alert: MillraceScrubOverdue
        expr: millrace_scrub_oldest_pass_age_seconds > 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "A log on {{ $labels.instance }} has not been scrubbed for {{ $value | humanizeDuration }}."}

      - alert: MillraceScrubFailing
        expr: millrace_faults{kind=~"unscrubbed"} > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} logs on {{ $labels.instance }} have a segment that cannot be checked."}

      - alert: MillraceRecordsLost
        expr: millrace_faults{kind=~"incomplete|short"} > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} logs on {{ $labels.instance }} are {{ $labels.kind }}, and have not been copied again."}

      - alert: MillraceFollowerStuck
        expr: millrace_faults{kind=~"stuck"} > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} followers on {{ $labels.instance }} cannot copy their next batch."}

      - alert: MillraceDiskFilling
        expr: millrace_log_dir_free_bytes / millrace_log_dir_capacity_bytes < 0.15
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.logDirectory }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} free."}

      - alert: MillraceCompactionFailing
        expr: kafka_log_logcleanermanager_uncleanable_partitions_count > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} logs in {{ $labels.logDirectory }} on {{ $labels.instance }} cannot be compacted."}

      - alert: MillraceSlowProduce
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(millrace_request_duration_seconds_bucket{request="Produce"}[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "One produce request in a hundred on {{ $labels.instance }} takes {{ $value | humanizeDuration }}."}

      - alert: MillraceHangingTransaction
        expr: kafka_server_replicamanager_partitionswithlatetransactionscount > 0
        labels: {severity: warning}
        annotations: {summary: "A transaction holds back the consumers of {{ $value }} partitions on {{ $labels.instance }}."}

      - alert: MillraceConsumerLag
        expr: max by (job, namespace, group) (millrace_group_lag_seconds) > 600
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The group {{ or $labels.group \"(not named in this scrape)\" }} is {{ $value | humanizeDuration }} behind."}

      - alert: MillraceLagUnknown
        expr: max by (job, namespace, group) (millrace_group_lag_unknown_partitions) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The lag of the group {{ or $labels.group \"(not named in this scrape)\" }} cannot be measured in {{ $value }} partitions."}

      - alert: MillraceGroupsUnmeasured
        expr: millrace_groups_unmeasured > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has too many offsets to measure the lag of {{ $value }} groups."}

      - alert: MillraceDescriptorsRunningOut
        expr: process_open_fds / process_max_fds > 0.9 and on (job, instance) millrace_build_info
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its limit on open files."}
