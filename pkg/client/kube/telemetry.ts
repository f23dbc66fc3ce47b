/** The measurements that the Kubernetes client reports. The manager turns them into metrics. */
export interface Telemetry {
  /** `status` is 0 when no answer came. */
  request(method: string, status: number): void;
  listed(resource: string): void;
  /** A watch began or ceased to fail. */
  watchFailing(resource: string, failing: boolean): void;
  queued(queue: string, waiting: number, running: number): void;
  reconciled(queue: string, result: 'success' | 'conflict' | 'error', seconds: number): void;
}

export const NO_TELEMETRY: Telemetry = { request() {}, listed() {}, watchFailing() {}, queued() {}, reconciled() {} };
