// What the checked scripts use of the job. It is what `model.rs` sends, and what `prepare` in `main.js` adds.

export interface Job {
  now: number;
  status: {
    error?: string;
    taskWarning?: string;
    problems: { kind: string; message: string }[];
  };
  hasEnded: boolean;
  isLocal: boolean;
  gracePeriod: number;
  hasToken: boolean;
  regions: object[];
  vertices: { tasks: Task[] }[];
  tasks: Task[];
  edges: Edge[];
  taskManagers: { name: string; isSilent: boolean; tasks: number; lastHeartbeat: number }[];
  requests: Request[];
  /** The one that is under way. */
  request?: Request;
  requestWaitsFor: string | null;
}

export interface Task {
  keyedState?: object;
}

export interface Request {
  isStop: boolean;
  error: string | null;
}

export interface Edge {
  strategy: string;
  kind: string;
  implied: boolean;
  mergesRegions: boolean;
  unconsumed: number | null;
}

export interface HotKey {
  key: string;
  share: number;
}

export interface HotTask {
  operator: string;
  subtask: number;
  recordsPerSecond: number;
  keys: HotKey[];
}
