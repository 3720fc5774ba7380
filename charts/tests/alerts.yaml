# For `promtool test rules`. Each alert fires for a job in trouble, and not for the healthy one beside it.
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: a restart loop, but neither many regions restarting once nor a new JobManager with old counts
    interval: 1m
    input_series:
      - series: riffle_jobmanager_region_restarts_total{namespace="a", job_name="looping", region="0", pod="p"}
        values: 0+1x10 10x20
      - {series: 'riffle_jobmanager_region_restarts_total{namespace="a", job_name="hit", region="0"}', values: 0x5 2x25}
      - {series: 'riffle_jobmanager_region_restarts_total{namespace="a", job_name="hit", region="1"}', values: 0x5 2x25}
      - {series: 'riffle_jobmanager_region_restarts_total{namespace="a", job_name="hit", region="2"}', values: 0x5 2x25}
      - {series: 'riffle_jobmanager_region_restarts_total{namespace="a", job_name="old", region="0", pod="1"}', values: 40x4 stale}
      - {series: 'riffle_jobmanager_region_restarts_total{namespace="a", job_name="old", region="0", pod="2"}', values: _x5 40x25}
    alert_rule_test:
      - {eval_time: 3m, alertname: RiffleRestartLoop}
      - eval_time: 10m
        alertname: RiffleRestartLoop
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job_name: looping}
            exp_annotations:
              summary: A region keeps restarting.
              description: A region of a/looping has restarted five times or more in 15 minutes.
              runbook: docs/monitoring.md#rifflerestartloop
      - {eval_time: 28m, alertname: RiffleRestartLoop}

  - name: stale checkpoints in one region, judged by the job's own interval
    interval: 1m
    input_series:
      - {series: 'riffle_jobmanager_region_checkpoint_age_seconds{namespace="a", job_name="stale", region="0"}', values: 5x10}
      - {series: 'riffle_jobmanager_region_checkpoint_age_seconds{namespace="a", job_name="stale", region="1"}', values: 0+60x10}
      - {series: 'riffle_jobmanager_checkpoint_interval_seconds{namespace="a", job_name="stale"}', values: 10x10}
      - {series: 'riffle_jobmanager_region_checkpoint_age_seconds{namespace="a", job_name="hourly", region="0"}', values: 0+60x10}
      - {series: 'riffle_jobmanager_checkpoint_interval_seconds{namespace="a", job_name="hourly"}', values: 3600x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: RiffleCheckpointsStale}
      - eval_time: 7m
        alertname: RiffleCheckpointsStale
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, job_name: stale}
            exp_annotations:
              summary: A region commits no output.
              description: A region of a/stale has completed no checkpoint for 7m 0s.
              runbook: docs/monitoring.md#rifflecheckpointsstale

  - name: without an operator, RECONCILING that lasts, even across JobManagers, but not a quick takeover
    interval: 1m
    input_series:
      - {series: 'riffle_jobmanager_job_state{namespace="a", job_name="stuck", state="RECONCILING", pod="1"}', values: 1 1 stale}
      - {series: 'riffle_jobmanager_job_state{namespace="a", job_name="stuck", state="RECONCILING", pod="2"}', values: _ _ 1 1}
      - {series: 'riffle_jobmanager_job_state{namespace="a", job_name="quick", state="RECONCILING"}', values: 0 0 1 0}
      - {series: 'riffle_jobmanager_job_state{namespace="a", job_name="quick", state="RUNNING"}', values: 1 1 0 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: RiffleStuckReconciling}
      - eval_time: 2m
        alertname: RiffleStuckReconciling
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, job_name: stuck}
            exp_annotations:
              summary: A job has no working JobManager, and its tasks will soon be cancelled.
              description: a/stuck has been RECONCILING for two minutes.
              runbook: docs/monitoring.md#rifflestuckreconciling

  - name: what only the operator can tell, in the namespace of the job
    interval: 1m
    input_series:
      - series: riffle_operator_job_info{namespace="riffle-system", resourcens="a", resourcename="away", state="RECONCILING", reason="JobManagerUnavailable"}
        values: 1x5
      - series: riffle_operator_job_info{namespace="riffle-system", resourcens="a", resourcename="failed", state="FAILED", reason="Failed"}
        values: 1x5
      - series: riffle_operator_job_info{namespace="riffle-system", resourcens="a", resourcename="done", state="FINISHED", reason="Finished"}
        values: 1x5
      - {series: 'riffle_operator_leader{namespace="riffle-system"}', values: 1x5}
      # This job is in the operator's series too, and gets no second alert.
      - {series: 'riffle_jobmanager_job_state{namespace="a", job_name="its_pipeline_name", state="RECONCILING"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: RiffleStuckReconciling}
      - eval_time: 3m
        alertname: RiffleStuckReconciling
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, job_name: away}
            exp_annotations:
              summary: A job has no working JobManager, and its tasks will soon be cancelled.
              description: a/away has been RECONCILING for two minutes.
              runbook: docs/monitoring.md#rifflestuckreconciling
      - eval_time: 3m
        alertname: RiffleJobFailed
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, job_name: failed}
            exp_annotations:
              summary: A job has failed, and does not restart.
              description: a/failed is FAILED.
              runbook: docs/monitoring.md#rifflejobfailed

  - name: backpressure that lasts, but neither a burst nor that of a job on Flink itself
    interval: 1m
    input_series:
      - series: flink_taskmanager_job_task_accumulateBackPressuredTimeMs{namespace="a", job_name="slow", task_name="parse", subtask_index="0"}
        values: 0+48000x25
      - series: flink_taskmanager_job_task_accumulateBackPressuredTimeMs{namespace="a", job_name="slow", task_name="parse", subtask_index="1"}
        values: 0x25
      - series: flink_taskmanager_job_task_accumulateBackPressuredTimeMs{namespace="a", job_name="slow", task_name="burst", subtask_index="0"}
        values: 0+60000x8 480000x17
      - series: flink_taskmanager_job_task_accumulateBackPressuredTimeMs{namespace="a", job_name="on_flink", task_name="parse", subtask_index="0"}
        values: 0+48000x25
      - {series: 'riffle_jobmanager_epoch{namespace="a", job_name="slow"}', values: 1x25}
    alert_rule_test:
      - {eval_time: 14m, alertname: RiffleSustainedBackpressure}
      - eval_time: 22m
        alertname: RiffleSustainedBackpressure
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job_name: slow, task_name: parse}
            exp_annotations:
              summary: A job may not be keeping up.
              description: parse of a/slow waits for the tasks after it 80% of the time.
              runbook: docs/monitoring.md#rifflesustainedbackpressure

  - name: lag that grows, but not a backlog that shrinks
    interval: 1m
    input_series:
      - series: flink_taskmanager_job_task_operator_pendingRecords{namespace="a", job_name="behind", operator_name="clicks"}
        values: 20000+1000x25
      - series: flink_taskmanager_job_task_operator_pendingRecords{namespace="a", job_name="catching_up", operator_name="clicks"}
        values: 900000-1000x25
      - series: riffle_jobmanager_epoch{namespace="a", job_name="behind"}
        values: 1x25
      - series: riffle_jobmanager_epoch{namespace="a", job_name="catching_up"}
        values: 1x25
    alert_rule_test:
      - {eval_time: 14m, alertname: RiffleSourceLagGrowing}
      - eval_time: 20m
        alertname: RiffleSourceLagGrowing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job_name: behind, operator_name: clicks}
            exp_annotations:
              summary: A job falls further behind.
              description: clicks of a/behind has 40k records to read, and their number grows.
              runbook: docs/monitoring.md#rifflesourcelaggrowing

  - name: one checkpoint that waits long, but not many that wait a little
    interval: 1m
    input_series:
      - series: riffle_jobmanager_task_checkpoint_wait_seconds{namespace="a", job_name="hung", task_name="parse"}
        values: 0+60x5
      - series: riffle_jobmanager_task_checkpoint_wait_seconds{namespace="a", job_name="slow", task_name="parse"}
        values: 30x5
    alert_rule_test:
      - {eval_time: 2m, alertname: RiffleCheckpointWaiting}
      - eval_time: 3m
        alertname: RiffleCheckpointWaiting
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job_name: hung, task_name: parse}
            exp_annotations:
              summary: A task holds a checkpoint up.
              description: A checkpoint of a/hung has taken 3m 0s, and waits for parse.
              runbook: docs/monitoring.md#rifflecheckpointwaiting

  - name: cache misses that keep a job busy, but not those that it has the time for
    interval: 1m
    input_series:
      - series: riffle_taskmanager_state_lookups_total{namespace="a", job_name="busy", operator_name="clicks", outcome="miss"}
        values: 0+180000x25
      - series: riffle_taskmanager_state_lookups_total{namespace="a", job_name="busy", operator_name="clicks", outcome="hit"}
        values: 0+60000x25
      - series: flink_taskmanager_job_task_accumulateBusyTimeMs{namespace="a", job_name="busy"}
        values: 0+57000x25
      - series: riffle_taskmanager_state_lookups_total{namespace="a", job_name="calm", operator_name="clicks", outcome="miss"}
        values: 0+180000x25
      - series: riffle_taskmanager_state_lookups_total{namespace="a", job_name="calm", operator_name="clicks", outcome="hit"}
        values: 0+60000x25
      - series: flink_taskmanager_job_task_accumulateBusyTimeMs{namespace="a", job_name="calm"}
        values: 0+6000x25
    alert_rule_test:
      - {eval_time: 14m, alertname: RiffleStateReadFromDisk}
      - eval_time: 22m
        alertname: RiffleStateReadFromDisk
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job_name: busy, operator_name: clicks}
            exp_annotations:
              summary: A busy job reads most of its state from disk.
              description: clicks of a/busy misses its cache 75% of the time.
              runbook: docs/monitoring.md#rifflestatereadfromdisk

  - name: many rescales in an hour, but not many in a long life
    interval: 1m
    input_series:
      - series: flink_jobmanager_job_numRescales{namespace="a", job_name="restless"}
        values: 0+1x20
      - series: flink_jobmanager_job_numRescales{namespace="a", job_name="old"}
        values: 50x20
      - series: riffle_jobmanager_epoch{namespace="a", job_name="restless"}
        values: 1x20
      - series: riffle_jobmanager_epoch{namespace="a", job_name="old"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 5m, alertname: RiffleRescalingOften}
      - eval_time: 15m
        alertname: RiffleRescalingOften
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job_name: restless}
            exp_annotations:
              summary: A job keeps changing its parallelism.
              description: a/restless has been rescaled ten times or more in an hour.
              runbook: docs/monitoring.md#rifflerescalingoften

  - name: an autoscaler at its limit, but not once the load has gone, nor after a step that it could take
    interval: 1m
    input_series:
      - series: riffle_operator_job_parallelism{namespace="riffle-system", resourcens="a", resourcename="skewed", job_id="1", reason="HotKey"}
        values: 8x25
      - series: flink_taskmanager_job_task_accumulateBusyTimeMs{job_id="1"}
        values: 0+59000x25
      - series: riffle_operator_job_parallelism{namespace="riffle-system", resourcens="a", resourcename="calm", job_id="2", reason="ScalingLimited"}
        values: 8x25
      - series: flink_taskmanager_job_task_accumulateBusyTimeMs{job_id="2"}
        values: 0+6000x25
      - series: riffle_operator_job_parallelism{namespace="riffle-system", resourcens="a", resourcename="growing", job_id="3", reason="ScaleUp"}
        values: 8x25
      - series: flink_taskmanager_job_task_accumulateBusyTimeMs{job_id="3"}
        values: 0+59000x25
    alert_rule_test:
      - {eval_time: 14m, alertname: RiffleAutoscalerCannotHelp}
      - eval_time: 22m
        alertname: RiffleAutoscalerCannotHelp
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job_name: skewed, reason: HotKey}
            exp_annotations:
              summary: A job is at its limit, and the autoscaler cannot raise that.
              description: a/skewed stays busy. The autoscaler says HotKey.
              runbook: docs/monitoring.md#riffleautoscalercannothelp

  - name: no leader, although a replica stands by and another installation has one
    interval: 1m
    input_series:
      - {series: 'riffle_operator_leader{namespace="riffle-system", pod="1"}', values: 1x9 stale}
      - {series: 'riffle_operator_leader{namespace="riffle-system", pod="2"}', values: 0x20}
      - {series: 'riffle_operator_leader{namespace="other", pod="3"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 13m, alertname: RiffleOperatorDown}
      - eval_time: 16m
        alertname: RiffleOperatorDown
        exp_alerts:
          - exp_labels: {severity: critical, namespace: riffle-system}
            exp_annotations:
              summary: No operator is at work.
              description: No replica in riffle-system has led for five minutes. Jobs run on, but edits and savepoints wait.
              runbook: docs/monitoring.md#riffleoperatordown
