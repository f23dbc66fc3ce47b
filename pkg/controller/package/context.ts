// One reconcile of one package: its fresh state, and what the reconcile has learnt so far.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { annotationOf, DIGEST } from '../../../apis/metadata.ts';
import { pullSecretsOf, type Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { recordedMetaOf, type ProviderRevision, type Revision } from '../../../apis/revision.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import type { Edit } from '../../model/lifecycle/edits.ts';
import type { Outcome, Release } from '../../model/solver/resolution.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { messageOf } from '../../util/errors.ts';
import type { RuntimeInput } from '../ports.ts';
import type { Fetch, Ports } from './ports.ts';

export class ReconcileContext {
  readonly key: string;
  readonly ports: Ports;
  /** The package as this reconcile found it, so that every step and the status speak of one generation. */
  readonly pkg: Package | undefined;
  /** Something is still being found out, so the status may well be outdated in a moment. */
  tentative = false;
  retryAfterMs: number | undefined;
  /** The first failure that was reported instead of thrown. The reconcile throws it at its end, to be retried. */
  failure: { readonly error: unknown } | undefined;

  constructor(key: string, ports: Ports) {
    this.key = key;
    this.ports = ports;
    this.pkg = ports.state.packageOf(key);
  }

  get state(): ClusterState {
    return this.ports.state;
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

  /** `revision` as it is after the writes so far. */
  fresh<R extends Revision>(revision: R): R {
    return (this.state.revisionOf(revision.metadata.uid ?? '') as R | undefined) ?? revision;
  }

  runtimeOf(revision: ProviderRevision): RuntimeInput {
    return { state: this.state, provider: this.pkg, revision };
  }

  retryAfter(ms: number | undefined): void {
    if (ms !== undefined) this.retryAfterMs = Math.min(ms, this.retryAfterMs ?? ms);
  }

  async edit(edit: Edit | undefined): Promise<void> {
    if (edit) await this.ports.writer.edit(edit);
  }

  /** Many writes side by side. One failure stops none of the others, and is thrown when they have ended. */
  async writeAll<T>(items: readonly T[], write: (item: T) => Promise<unknown>): Promise<void> {
    const results = await Promise.allSettled(items.map((item) => this.ports.writer.limited(() => write(item))));
    const failures = results.flatMap((result): unknown[] => (result.status === 'rejected' ? [result.reason] : []));
    if (failures.length > 0) throw failures.find((error) => !isRace(error)) ?? failures[0];
  }

  async editAll(edits: readonly (Edit | undefined)[]): Promise<void> {
    await this.writeAll(
      edits.filter((edit) => edit !== undefined),
      (edit) => this.edit(edit),
    );
  }

  /** The content that `revision` was made from. A revision that Crossplane made has none until it is adopted. */
  contentOf(revision: Revision): Fetch {
    const digest = annotationOf(revision, DIGEST);
    if (digest === undefined)
      return {
        state: 'failed',
        problem: { reason: 'PackageUnavailable', message: `${revision.spec.image} has not been read` },
      };
    return this.fetch(revision.spec.image, revision, digest);
  }

  fetch(reference: string, { spec }: Package | Revision, digest: string | undefined): Fetch {
    const pullSecrets = pullSecretsOf({ spec });
    const fetch = this.ports.fetch({ reference, digest, pullSecrets, pullPolicy: spec.packagePullPolicy });
    if (fetch.state === 'pending') this.tentative = true;
    return fetch;
  }

  /** Tells the solver that the package wants `revision`'s release or, without one, nothing beyond what runs. */
  request(revision?: Revision): Outcome {
    if (!this.pkg) return { state: 'unknown' };
    const release = revision && recordedRelease(revision);
    const outcome = this.ports.dependencies.request(this.pkg, release);
    if (release && outcome.state === 'unknown') this.tentative = true;
    return outcome;
  }

  /** Turns a failed step into a problem to report. A lost race is thrown: the next reconcile sees the new state. */
  problemOf(error: unknown): Problem {
    if (isRace(error)) throw error;
    this.failure ??= { error };
    this.tentative = true;
    return { reason: 'WriteFailed', message: messageOf(error) };
  }
}

export function fetchProblem(reference: string, fetch: Exclude<Fetch, { state: 'ready' }>): Problem {
  if (fetch.state === 'pending') return { reason: 'Installing', message: `installing ${reference}` };
  return fetch.problem;
}

function recordedRelease(revision: Revision): Release | undefined {
  const dependencies = recordedMetaOf(revision)?.dependencies;
  return dependencies && { reference: revision.spec.image, digest: annotationOf(revision, DIGEST), dependencies };
}

function isRace(error: unknown): boolean {
  return hasStatus(error, 409);
}
