// One job: what restarted, why, what else it took down, and whether the job keeps up.
//
// Two JobManagers overlap for a moment when one replaces the other, so their figures are combined with `max`.

import { dashboard, variable } from './dashboard.js';
import { graph, type Names, stat, table, timeline } from './panels.js';

const JOB = 'namespace="$namespace", job_name="$job"';
const ours = (name: string, more = '') => `riffle_jobmanager_${name}{${JOB}${more}}`;
const ofJob = (name: string) => `flink_jobmanager_job_${name}{${JOB}}`;
const ofTask = (name: string) => `flink_taskmanager_job_task_${name}{${JOB}}`;
const ofOperator = (name: string, more = '') => `flink_taskmanager_job_task_operator_${name}{${JOB}${more}}`;
const ofState = (name: string, more = '') => `riffle_taskmanager_state_${name}{${JOB}${more}}`;
const rate = (series: string) => `rate(${series}[$__rate_interval])`;
const inAndOut = (name: string) => ({
  'in: {{task_name}}': `sum by (task_name) (${rate(ofTask(`${name}In`))}) > 0`,
  'out: {{task_name}}': `sum by (task_name) (${rate(ofTask(`${name}Out`))}) > 0`,
});
const shareOfTime = (combine: 'max' | 'min', name: string) => ({
  '{{task_name}}': `${combine} by (task_name) (${rate(ofTask(`accumulate${name}TimeMs`))}) / 1000`,
});

const EXECUTION_STATES: Names = {
  0: ['CREATED', 'super-light-yellow'],
  1: ['SCHEDULED', 'yellow'],
  2: ['DEPLOYING', 'super-light-green'],
  3: ['INITIALIZING', 'light-blue'],
  4: ['RUNNING', 'green'],
  5: ['FINISHED', 'dark-blue'],
  6: ['CANCELING', 'orange'],
  7: ['CANCELED', 'dark-orange'],
  8: ['FAILED', 'red'],
  9: ['RECONCILING', 'purple'],
};

const summary = [
  stat({
    title: 'State',
    description: 'Empty while the JobManager is away.',
    queries: { '{{state}}': `max by (state) (${ours('job_state')}) == 1` },
    shows: 'name',
  }),
  stat({
    title: 'Restarts',
    description: 'Of all regions, in this revision.',
    queries: { restarts: `max(${ofJob('numRestarts')})` },
    warnsFrom: 1,
  }),
  stat({
    title: 'Uptime',
    description: 'Since any region was last deployed.',
    queries: { uptime: `max(${ofJob('uptime')})` },
    unit: 'ms',
  }),
  stat({
    title: 'Oldest checkpoint',
    description: 'How far back the region with the oldest checkpoint would go if it failed now.',
    queries: { age: `max(${ours('region_checkpoint_age_seconds')})` },
    unit: 's',
  }),
  stat({
    title: 'Slots',
    description: 'Those that the plan needs, and those that TaskManagers offer.',
    queries: {
      needed: `max(${ours('slots_needed')})`,
      offered: `max(flink_jobmanager_taskSlotsTotal and on (instance) ${ours('epoch')})`,
    },
  }),
  stat({
    title: 'JobManager epoch',
    description: 'It rises with each new JobManager.',
    queries: { epoch: `max(${ours('epoch')})` },
  }),
];

const restarts = [
  [
    timeline({
      title: 'Task states',
      description: 'A gap is a time without a JobManager. A restart between two scrapes shows only in the counts below.',
      queries: {
        'region {{region}}: {{task_name}} #{{subtask_index}}': `max by (region, task_name, subtask_index) (${ours('task_state')})`,
      },
      names: EXECUTION_STATES,
    }),
  ],
  [
    graph({
      title: 'Restarts per region',
      description: 'Regions that step up together were taken down together.',
      queries: { 'region {{region}}': `max by (region) (${ours('region_restarts_total')})` },
      steps: true,
    }),
    table({
      title: 'Restarts by cause',
      description: 'In this revision.',
      labels: { region: 'Region', reason: 'Reason', cause: 'Cause' },
      queries: { Restarts: `max by (region, reason, cause) (${ours('region_restarts_by_cause')})` },
    }),
    graph({
      title: 'Recovery time',
      description: 'The mean of each phase, over the recoveries that this JobManager has led.',
      queries: {
        '{{phase}}': `sum by (phase) (${ours('recovery_seconds_sum')}) / (sum by (phase) (${ours('recovery_seconds_count')}) > 0)`,
      },
      unit: 's',
    }),
  ],
  [
    graph({
      title: 'Executions',
      description: 'How many tasks are in each state.',
      queries: { '{{state}}': `max by (state) (${ours('executions')})` },
      steps: true,
    }),
    graph({
      title: 'Reconciled regions',
      description: 'What the present JobManager did with the regions that it found running.',
      queries: { '{{outcome}}': `max by (outcome) (${ours('reconciled_regions_total')})` },
      steps: true,
    }),
    timeline({
      title: 'Problems',
      description: "The FlinkJob's conditions name the task and the cause.",
      queries: { '{{kind}}': `max by (kind) (${ours('problem')})` },
      names: { 0: ['no', 'green'], 1: ['yes', 'red'] },
    }),
  ],
];

const flow = [
  [
    graph({
      title: 'Records read and written',
      description: 'By sources and sinks.',
      queries: {
        'read: {{operator_name}}': `sum by (operator_name) (${rate(ofOperator('numRecordsOut', ', operator_name=~"Source:.*"'))})`,
        'written: {{operator_name}}': `sum by (operator_name) (${rate(ofOperator('numRecordsSend'))})`,
      },
      unit: 'cps',
    }),
    graph({
      title: 'Records between tasks',
      description: 'Empty if the whole job is one chain.',
      queries: inAndOut('numRecords'),
      unit: 'cps',
    }),
    graph({
      title: 'Bytes between tasks',
      description: 'Exact between processes. Within one, it leaves out what records point to.',
      queries: inAndOut('numBytes'),
      unit: 'Bps',
    }),
  ],
  [
    graph({
      title: 'Backpressured',
      description: 'The worst subtask. The cause is the first busy task downstream.',
      queries: shareOfTime('max', 'BackPressured'),
      unit: 'percentunit',
    }),
    graph({
      title: 'Busy',
      description: 'The busiest subtask. Waiting for storage counts as busy.',
      queries: shareOfTime('max', 'Busy'),
      unit: 'percentunit',
    }),
    graph({
      title: 'Idle',
      description: 'The subtask with the least time to spare.',
      queries: shareOfTime('min', 'Idle'),
      unit: 'percentunit',
    }),
  ],
  [
    graph({
      title: 'Source lag',
      description: 'Records that wait to be read, for sources that know.',
      queries: { '{{operator_name}}': `sum by (operator_name) (${ofOperator('pendingRecords')})` },
    }),
    graph({
      title: 'Watermark lag',
      description: 'How far the slowest subtask is behind the clock. Empty without event time.',
      // Before the first watermark, the value is the lowest 64-bit number.
      queries: {
        '{{operator_name}}': `time() - min by (operator_name) (${ofOperator('currentOutputWatermark')} > -9e18) / 1000`,
      },
      unit: 's',
    }),
    graph({
      title: 'Late records dropped',
      description: 'By windows. Empty without any.',
      queries: { '{{operator_name}}': `sum by (operator_name) (${rate(ofOperator('numLateRecordsDropped'))})` },
      unit: 'cps',
    }),
  ],
];

const checkpoints = [
  graph({
    title: 'Checkpoint age',
    description: "Output is committed only when its region's checkpoint completes.",
    queries: { 'region {{region}}': `max by (region) (${ours('region_checkpoint_age_seconds')})` },
    unit: 's',
  }),
  graph({
    title: 'Checkpoint duration',
    description: "The longest of the regions' latest checkpoints, and the longest wait for a barrier.",
    queries: {
      checkpoint: `max(${ofJob('lastCheckpointDuration')} >= 0)`,
      alignment: `max(${ofTask('checkpointAlignmentTime')}) / 1e6`,
    },
    unit: 'ms',
  }),
  graph({
    title: 'Checkpoints a minute',
    description: 'Of all regions. One that a restart aborts counts as failed.',
    queries: {
      completed: `60 * max(${rate(ofJob('numberOfCompletedCheckpoints'))})`,
      failed: `60 * max(${rate(ofJob('numberOfFailedCheckpoints'))})`,
    },
  }),
  graph({
    title: 'State size',
    description: "Of each region's latest checkpoint.",
    queries: { 'region {{region}}': `max by (region) (${ours('region_state_bytes')})` },
    unit: 'bytes',
  }),
];

const waits = [
  graph({
    title: 'Checkpoints that wait',
    description: 'How long a slow checkpoint has taken, by the task that it waits for. Empty while none is slow.',
    queries: {
      '{{task_name}} #{{subtask_index}}': `max by (task_name, subtask_index) (${ours('task_checkpoint_wait_seconds')})`,
    },
    unit: 's',
  }),
  graph({
    title: 'Overtaken subtasks',
    description: 'Those whose queued records a barrier has passed, and which are in the checkpoint.',
    queries: { 'region {{region}}': `max by (region) (${ours('region_overtaken_subtasks')})` },
    steps: true,
  }),
  graph({
    title: 'Waiting in durable edges',
    description: 'What has been written for a vertex, and not yet read by it.',
    queries: { '{{task_name}}': `max by (task_name) (${ours('unconsumed_bytes')} or ${ours('task_state')} * 0)` },
    unit: 'bytes',
  }),
];

const state = [
  graph({
    title: 'Keyed state',
    description: 'Over all subtasks: in memory by estimate, and on the local disk.',
    queries: { '{{operator_name}} ({{place}})': `sum by (operator_name, place) (${ofState('bytes')})` },
    unit: 'bytes',
  }),
  graph({
    title: 'State entries',
    description: 'Keys with a value, added up over the states of an operator.',
    queries: { '{{operator_name}}': `sum by (operator_name) (${ofState('entries')})` },
  }),
  graph({
    title: 'Cache misses',
    description: 'The share of look-ups that went to the disk. More managed memory lowers it.',
    queries: {
      '{{operator_name}}': `sum by (operator_name) (${rate(ofState('lookups_total', ', outcome="miss"'))}) / (sum by (operator_name) (${rate(ofState('lookups_total'))}) > 0)`,
    },
    unit: 'percentunit',
  }),
];

const scaling = [
  graph({
    title: 'Parallelism',
    description: 'The highest that runs, and the slots that the plan needs.',
    queries: { runs: `max(${ours('slots_used')})`, needed: `max(${ours('slots_needed')})` },
    steps: true,
  }),
  graph({
    title: 'Rescales',
    description: 'In place, in this revision.',
    queries: { rescales: `max(${ofJob('numRescales')})` },
    steps: true,
  }),
  graph({
    title: 'Autoscaler',
    description: "The parallelism that it last chose or advised, by its reason. The FlinkJob's Events have the figures.",
    queries: {
      '{{reason}}': `max by (reason) (riffle_operator_job_parallelism and on (job_id) ${ours('epoch')})`,
    },
    steps: true,
  }),
];

const pods = [
  graph({
    title: 'Heartbeat age',
    description: 'The time since each TaskManager answered. It stays under heartbeat.interval.',
    queries: { '{{tm_id}} ({{channel}})': `max by (tm_id, channel) (${ours('heartbeat_age_seconds')})` },
    unit: 's',
  }),
  graph({
    title: 'Heartbeat timeouts',
    description: 'Under the present JobManager. Each of the JobMaster is a lost TaskManager.',
    queries: { '{{channel}}': `max by (channel) (${ours('heartbeat_timeouts_total')})` },
    steps: true,
  }),
  graph({
    title: 'CPU',
    description: 'In cores, over five minutes.',
    queries: { '{{pod}}': `sum by (pod) (rate(process_cpu_seconds_total{${JOB}}[5m]))` },
  }),
  graph({
    title: 'Memory',
    description: 'Resident. It includes the managed memory, which caches state.',
    queries: { '{{pod}}': `max by (pod) (process_resident_memory_bytes{${JOB}})` },
    unit: 'bytes',
  }),
];

export const job = dashboard(
  'riffle-job',
  'Riffle / Job',
  [
    variable('namespace', 'Namespace', 'label_values(riffle_jobmanager_epoch, namespace)', 'one'),
    variable('job', 'Job', 'label_values(riffle_jobmanager_epoch{namespace="$namespace"}, job_name)', 'one'),
  ],
  [
    summary,
    ...['What restarted, and why', ...restarts],
    ...['Is it keeping up?', ...flow],
    ...['Checkpoints', checkpoints, waits],
    ...['State', state],
    ...['Scaling', scaling],
    ...['Pods', pods],
  ],
);
