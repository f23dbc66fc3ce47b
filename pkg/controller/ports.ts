// What the package controller asks of its neighbours. Each of them wakes a package, by key, when its answer changes.
import type { Package } from '../../apis/package.ts';
import type { ProviderRevision, Revision } from '../../apis/revision.ts';
import type { Webhooks } from '../lifecycle/render.ts';
import type { Outcome, Release } from '../solver/resolution.ts';

export interface Waker {
  subscribe(wake: (packageKey: string) => void): void;
}

export interface Dependencies extends Waker {
  /**
   * States what `pkg` wants to run, or with undefined that it wants nothing beyond what runs. Returns the outcome for
   * exactly that release, or `unknown` until there is one.
   */
  offer(pkg: Package, wanted: Release | undefined): Outcome;
  /** The latest outcome of any package. */
  outcomeOf(packageKey: string): Outcome;
}

export type WebhookTarget = Webhooks;

export interface Readiness {
  readonly ready: boolean;
  /** Why not, with the next step. For one that is ready, anything that a user should know. */
  readonly message?: string;
  /** When to ask again although nothing has changed, as for a certificate's renewal. */
  readonly retryAfterMs?: number;
}

export interface RuntimeSubject {
  /** Undefined when the Provider is gone and its revision lives on. */
  readonly provider: Package | undefined;
  readonly revision: ProviderRevision;
}

/** Every call is idempotent, and sends nothing when all is as it should be. */
export interface Runtimes extends Waker {
  /** Why this revision's runtime could not be built, such as a missing runtime config. Writes nothing. */
  obstacle(subject: RuntimeSubject): string | undefined;
  /** Makes the certificates and the Service. Undefined for a package with nothing to run. */
  prepare(subject: RuntimeSubject): Promise<WebhookTarget | undefined>;
  /** Says that every installed object carries `target`. Only now is a certificate swapped, or an old Service deleted. */
  confirm(subject: RuntimeSubject, target: WebhookTarget): Promise<void>;
  /**
   * Makes the account and the Deployment. With `suspended`, a reason, the Deployment has no replicas. `halted` says
   * that it is down on purpose.
   */
  run(subject: RuntimeSubject, suspended?: string): Promise<Readiness & { readonly halted?: boolean }>;
  hasDeployment(revision: ProviderRevision): boolean;
  /** Removes this revision's Deployment. Resolves to whether its pods are gone too. */
  stop(revision: ProviderRevision): Promise<boolean>;
}

export interface Grants extends Waker {
  /** Says that a revision's CRDs are being written, so that its roles are written once, when `ensure` is called. */
  defer(revision: ProviderRevision): void;
  /** Writes the revision's roles and bindings now. `excluded` says why it is left out of its family. */
  ensure(revision: ProviderRevision): Promise<Readiness & { readonly excluded?: string }>;
}

export interface ActivationRules extends Waker {
  /** Why a revision that is not yet serving must wait, if it must. */
  hold(revision: Revision): string | undefined;
  /** Why a serving revision's runtime must be scaled to zero, if it must. */
  suspension(revision: Revision): string | undefined;
}
