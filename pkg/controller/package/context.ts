// What the phases of one reconcile are given, and what each of them returns.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { annotationOf, DIGEST } from '../../../apis/metadata.ts';
import { pullSecretNames, type Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { readRecordedMeta, type ProviderRevision, type Revision } from '../../../apis/revision.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import type { Edit } from '../../model/lifecycle/edits.ts';
import type { Outcome } from '../../model/solver/resolution.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { messageOf } from '../../util/errors.ts';
import type { RuntimeInput } from '../ports.ts';
import type { Fetch, Ports } from './ports.ts';

/** Custom resources are not watched, so a result that depends on them is computed again at this interval. */
export const RECHECK_MS = 15_000;

export interface PhaseResult {
  /** Why the phase could not finish. It goes into the Ready condition. */
  readonly problem?: Problem;
  /** Reconcile again after this long, even if no watched object changes. */
  readonly retryAfterMs?: number;
  /** A download or the solver is still running, so the status may wait a moment for the final result. */
  readonly provisional?: boolean;
  /** What the phase threw. The reconcile throws it again once the status is written. */
  readonly error?: unknown;
}

/** Keeps the first problem, the first error and the shortest retry delay. */
export function mergeResults(...results: readonly (PhaseResult | undefined)[]): PhaseResult {
  const delays = results.flatMap((result) => result?.retryAfterMs ?? []);
  return {
    problem: results.find((result) => result?.problem)?.problem,
    retryAfterMs: delays.length > 0 ? Math.min(...delays) : undefined,
    provisional: results.some((result) => result?.provisional),
    error: results.find((result) => result?.error)?.error,
  };
}

/**
 * Turns an error of `phase` into a WriteFailed result, so that later phases run and the status shows the error. A 409
 * Conflict is thrown on, because the next reconcile will see the newer object.
 */
export async function reportingErrors<T extends PhaseResult>(phase: Promise<T>): Promise<Partial<T>> {
  try {
    return await phase;
  } catch (error) {
    if (hasStatus(error, 409)) throw error;
    const problem: Problem = { reason: 'WriteFailed', message: messageOf(error) };
    return { problem, provisional: true, error } as Partial<T>;
  }
}

/** The result of a phase that needs the package image `reference`, whose download is running or has failed. */
export function waitingForDownload(reference: string, fetch: Exclude<Fetch, { state: 'ready' }>) {
  const provisional = fetch.state === 'pending';
  const problem: Problem = provisional ? { reason: 'Installing', message: `installing ${reference}` } : fetch.problem;
  return { problem, provisional };
}

/** Reads and writes one package's objects. It holds no results: phases return those. */
export class ReconcileContext {
  readonly key: string;
  readonly ports: Ports;
  readonly state: ClusterState;
  /** The package as it was when the reconcile began, so that all phases and the status refer to one generation. */
  readonly pkg: Package | undefined;

  constructor(key: string, ports: Ports) {
    this.key = key;
    this.ports = ports;
    this.state = ports.state;
    this.pkg = ports.state.packageOf(key);
  }

  get revisions(): readonly Revision[] {
    return this.state.revisionsOf(this.key);
  }

  get committed(): Revision | undefined {
    return this.state.committedRevision(this.key);
  }

  get deleting(): boolean {
    return !this.pkg || isDeleting(this.pkg);
  }

  isCommitted(revision: Revision): boolean {
    return this.committed?.metadata.name === revision.metadata.name;
  }

  /** Reads `revision` again from the cache, which includes this reconcile's writes. */
  fresh<R extends Revision>(revision: R): R {
    return (this.state.revisionOf(revision.metadata.uid ?? '') as R | undefined) ?? revision;
  }

  runtimeInput(revision: ProviderRevision): RuntimeInput {
    return { state: this.state, provider: this.pkg, revision };
  }

  async edit(edit: Edit | undefined): Promise<void> {
    if (edit) await this.ports.writer.edit(edit);
  }

  /** Runs `write` for all items concurrently. If some fail, throws one error after all have ended, preferring a non-409. */
  async writeAll<T>(items: readonly T[], write: (item: T) => Promise<unknown>, mayWait = false): Promise<void> {
    const results = await Promise.allSettled(
      items.map((item) => this.ports.writer.limited(() => write(item), mayWait)),
    );
    const failures = results.flatMap((result): unknown[] => (result.status === 'rejected' ? [result.reason] : []));
    if (failures.length > 0) throw failures.find((error) => !hasStatus(error, 409)) ?? failures[0];
  }

  async editAll(edits: readonly (Edit | undefined)[]): Promise<void> {
    await this.writeAll(
      edits.filter((edit) => edit !== undefined),
      (edit) => this.edit(edit),
    );
  }

  /** Fetches the package by the digest recorded on `revision`. Crossplane's revisions have none until they are adopted. */
  fetchRevision(revision: Revision): Fetch {
    const digest = annotationOf(revision, DIGEST);
    const message = `${revision.spec.image} has not been read`;
    if (digest === undefined) return { state: 'failed', problem: { reason: 'PackageUnavailable', message } };
    return this.fetch(revision.spec.image, revision, digest);
  }

  /** Fetches `reference` with the pull secrets and pull policy of the given package or revision. */
  fetch(reference: string, { spec }: Package | Revision, digest: string | undefined): Fetch {
    const pullSecrets = pullSecretNames({ spec });
    return this.ports.fetch({ reference, digest, pullSecrets, pullPolicy: spec.packagePullPolicy });
  }

  /** Asks the solver for the dependencies of `revision`. Without a revision, asks only to keep what already runs. */
  requestDependencies(revision?: Revision): { readonly outcome: Outcome; readonly provisional: boolean } {
    const dependencies = revision && readRecordedMeta(revision)?.dependencies;
    const release = dependencies && {
      reference: revision.spec.image,
      digest: annotationOf(revision, DIGEST),
      dependencies,
    };
    const outcome: Outcome = this.pkg ? this.ports.dependencies.request(this.pkg, release) : { state: 'unknown' };
    return { outcome, provisional: release !== undefined && outcome.state === 'unknown' };
  }
}
