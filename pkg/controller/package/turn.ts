// One turn of one package: its fresh state, and what the turn has learnt so far.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { annotationOf, DIGEST } from '../../../apis/marks.ts';
import type { Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { recordedMetaOf, servingRevision, type Revision } from '../../../apis/revision.ts';
import { hasStatus } from '../../kube/errors.ts';
import { subjectOf, type Edit, type Subject } from '../../lifecycle/state.ts';
import type { Outcome, Release } from '../../solver/resolution.ts';
import { messageOf } from '../../util/errors.ts';
import type { Fetch, Ports } from './ports.ts';

export class Turn {
  readonly key: string;
  readonly ports: Ports;
  /** The package as this turn found it, so that every step and the status speak of one generation. */
  readonly pkg: Package | undefined;
  /** Something is still being found out, so the status may well be outdated in a moment. */
  tentative = false;
  retryAfterMs: number | undefined;
  /** The first failure that was reported instead of thrown. The turn throws it at its end, to be retried. */
  failure: { readonly error: unknown } | undefined;

  constructor(key: string, ports: Ports) {
    this.key = key;
    this.ports = ports;
    this.pkg = ports.view.packageOf(key);
  }

  get subject(): Subject {
    return { ...subjectOf(this.key, this.ports.view), pkg: this.pkg };
  }

  get revisions(): readonly Revision[] {
    return this.ports.view.revisionsOf(this.key);
  }

  get serving(): Revision | undefined {
    return servingRevision(this.revisions);
  }

  get leaving(): boolean {
    return !this.pkg || isDeleting(this.pkg);
  }

  /** `revision` as it is after the writes so far. */
  fresh<R extends Revision>(revision: R): R {
    return (this.ports.view.revisionOf(revision.metadata.uid ?? '') as R | undefined) ?? revision;
  }

  retryAfter(ms: number | undefined): void {
    if (ms !== undefined) this.retryAfterMs = Math.min(ms, this.retryAfterMs ?? ms);
  }

  async edit(edit: Edit | undefined): Promise<void> {
    if (edit) await this.ports.writer.edit(edit);
  }

  /** Many writes side by side. One failure stops none of the others, and is thrown when they have ended. */
  async writeAll<T>(items: readonly T[], write: (item: T) => Promise<unknown>): Promise<void> {
    const results = await Promise.allSettled(items.map((item) => this.ports.writer.inTurn(() => write(item))));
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
      return { state: 'failed', message: `${revision.spec.image} has not been read`, unverified: false };
    return this.fetch(revision.spec.image, revision, digest);
  }

  fetch(reference: string, { spec }: Package | Revision, digest: string | undefined): Fetch {
    const pullSecrets = spec.packagePullSecrets?.map(({ name }) => name) ?? [];
    const fetch = this.ports.fetch({ reference, digest, pullSecrets, pullPolicy: spec.packagePullPolicy });
    if (fetch.state === 'pending') this.tentative = true;
    return fetch;
  }

  /** Tells the solver that the package wants `revision`'s release or, without one, nothing beyond what runs. */
  offer(revision?: Revision): Outcome {
    if (!this.pkg) return { state: 'unknown' };
    const release = revision && releaseOf(revision);
    const outcome = this.ports.dependencies.offer(this.pkg, release);
    if (release && outcome.state === 'unknown') this.tentative = true;
    return outcome;
  }

  /** Turns a failed step into a problem to report. A lost race is thrown: the next turn sees the new state. */
  problemOf(error: unknown): Problem {
    if (isRace(error)) throw error;
    this.failure ??= { error };
    this.tentative = true;
    return { reason: 'WriteFailed', message: messageOf(error) };
  }
}

export function fetchProblem(reference: string, fetch: Exclude<Fetch, { state: 'ready' }>): Problem {
  if (fetch.state === 'pending') return { reason: 'Installing', message: `installing ${reference}` };
  return { reason: fetch.unverified ? 'VerificationFailed' : 'PackageUnavailable', message: fetch.message };
}

function releaseOf(revision: Revision): Release | undefined {
  const dependencies = recordedMetaOf(revision)?.dependencies;
  return dependencies && { reference: revision.spec.image, digest: annotationOf(revision, DIGEST), dependencies };
}

function isRace(error: unknown): boolean {
  return hasStatus(error, 409);
}
