# Prometheus' rules. templates/prometheusrule.yaml links each to its entry in docs/monitoring.md.
- alert: RiffleRestartLoop
  expr: |
    max by (namespace, job_name) (
      sum by (namespace, job_name, region) (increase(riffle_jobmanager_region_restarts_total[15m]))
    ) >= 5
  labels: {severity: warning}
  annotations:
    summary: A region keeps restarting.
    description: A region of {{ $labels.namespace }}/{{ $labels.job_name }} has restarted five times or more in 15 minutes.

- alert: RiffleCheckpointsStale
  expr: |
    max by (namespace, job_name) (riffle_jobmanager_region_checkpoint_age_seconds)
      > max by (namespace, job_name) (3 * riffle_jobmanager_checkpoint_interval_seconds)
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: A region commits no output.
    description: >-
      A region of {{ $labels.namespace }}/{{ $labels.job_name }} has completed no checkpoint for
      {{ $value | humanizeDuration }}.

# The operator also knows of a job whose JobManager is away. Its labels for the job replace its own, so that the alert
# is routed like the job's others. Without an operator, the JobManager is asked.
- alert: RiffleStuckReconciling
  expr: |
    max by (namespace, job_name) (
      label_join(label_join(riffle_operator_job_info{state="RECONCILING"}, "namespace", "", "resourcens"), "job_name", "", "resourcename")
        or (riffle_jobmanager_job_state{state="RECONCILING"} == 1 unless on () riffle_operator_leader == 1)
    )
  for: 2m
  labels: {severity: critical}
  annotations:
    summary: A job has no working JobManager, and its tasks will soon be cancelled.
    description: "{{ $labels.namespace }}/{{ $labels.job_name }} has been RECONCILING for two minutes."

- alert: RiffleJobFailed
  expr: |
    max by (namespace, job_name) (
      label_join(label_join(riffle_operator_job_info{state="FAILED"}, "namespace", "", "resourcens"), "job_name", "", "resourcename")
    )
  labels: {severity: critical}
  annotations:
    summary: A job has failed, and does not restart.
    description: "{{ $labels.namespace }}/{{ $labels.job_name }} is FAILED."

- alert: RiffleSustainedBackpressure
  expr: |
    max by (namespace, job_name, task_name) (rate(flink_taskmanager_job_task_accumulateBackPressuredTimeMs[5m])) / 1000 > 0.5
      and on (namespace, job_name) riffle_jobmanager_epoch
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: A job may not be keeping up.
    description: >-
      {{ $labels.task_name }} of {{ $labels.namespace }}/{{ $labels.job_name }} waits for the tasks after it
      {{ $value | humanizePercentage }} of the time.

- alert: RiffleSourceLagGrowing
  expr: |
    sum by (namespace, job_name, operator_name) (flink_taskmanager_job_task_operator_pendingRecords) > 10000
      and sum by (namespace, job_name, operator_name) (deriv(flink_taskmanager_job_task_operator_pendingRecords[5m])) > 0
      and on (namespace, job_name) riffle_jobmanager_epoch
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: A job falls further behind.
    description: >-
      {{ $labels.operator_name }} of {{ $labels.namespace }}/{{ $labels.job_name }} has {{ $value | humanize }} records
      to read, and their number grows.

- alert: RiffleCheckpointWaiting
  expr: max by (namespace, job_name, task_name) (riffle_jobmanager_task_checkpoint_wait_seconds) > 120
  labels: {severity: warning}
  annotations:
    summary: A task holds a checkpoint up.
    description: >-
      A checkpoint of {{ $labels.namespace }}/{{ $labels.job_name }} has taken {{ $value | humanizeDuration }}, and
      waits for {{ $labels.task_name }}.

- alert: RiffleStateReadFromDisk
  expr: |
    (sum by (namespace, job_name, operator_name) (rate(riffle_taskmanager_state_lookups_total{outcome="miss"}[5m])) > 1000)
      / sum by (namespace, job_name, operator_name) (rate(riffle_taskmanager_state_lookups_total[5m])) > 0.5
      and on (namespace, job_name) rate(flink_taskmanager_job_task_accumulateBusyTimeMs[5m]) > 800
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: A busy job reads most of its state from disk.
    description: >-
      {{ $labels.operator_name }} of {{ $labels.namespace }}/{{ $labels.job_name }} misses its cache
      {{ $value | humanizePercentage }} of the time.

- alert: RiffleRescalingOften
  expr: |
    sum by (namespace, job_name) (increase(flink_jobmanager_job_numRescales[1h])) >= 10
      and on (namespace, job_name) riffle_jobmanager_epoch
  labels: {severity: warning}
  annotations:
    summary: A job keeps changing its parallelism.
    description: "{{ $labels.namespace }}/{{ $labels.job_name }} has been rescaled ten times or more in an hour."

# A decision stays the latest when its cause has gone, so the job must still be busy.
- alert: RiffleAutoscalerCannotHelp
  expr: |
    max by (namespace, job_name, reason) (
      label_join(label_join(
        riffle_operator_job_parallelism{reason!~"Spec|ScaleUp|ScaleDown|ScalingAdvice"}
          and on (job_id) rate(flink_taskmanager_job_task_accumulateBusyTimeMs[5m]) > 900,
      "namespace", "", "resourcens"), "job_name", "", "resourcename")
    )
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: A job is at its limit, and the autoscaler cannot raise that.
    description: "{{ $labels.namespace }}/{{ $labels.job_name }} stays busy. The autoscaler says {{ $labels.reason }}."

- alert: RiffleOperatorDown
  expr: absent(riffle_operator_leader{namespace="RELEASE_NAMESPACE"} == 1)
  for: 5m
  labels: {severity: critical, namespace: "RELEASE_NAMESPACE"}
  annotations:
    summary: No operator is at work.
    description: No replica in RELEASE_NAMESPACE has led for five minutes. Jobs run on, but edits and savepoints wait.
