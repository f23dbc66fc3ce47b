// What the package controller asks of its neighbours. Those that can be subscribed to wake a package, by key, when their answer changes.
import type { Pod } from '../../apis/builtin.ts';
import type { Package } from '../../apis/package.ts';
import type { Problem } from '../../apis/reasons.ts';
import type { ProviderRevision, Revision } from '../../apis/revision.ts';
import type { Webhooks } from '../model/lifecycle/render.ts';
import type { ResourceBaseline, ResourceHealth } from '../model/runtime/resource-health.ts';
import type { Outcome, Release } from '../model/solver/resolution.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';

export interface Subscribable {
  subscribe(wake: (packageKey: string) => void): void;
}

export interface Dependencies extends Subscribable {
  /**
   * States what `pkg` wants to run, or with undefined that it wants nothing beyond what runs. Returns the outcome for
   * exactly that release, or `unknown` until there is one.
   */
  request(pkg: Package, wanted: Release | undefined): Outcome;
  /** The latest outcome of any package. */
  outcomeOf(packageKey: string): Outcome;
}

export interface Readiness {
  readonly ready: boolean;
  /** Why not, with the next step. For one that is ready, anything that a user should know. */
  readonly message?: string;
  /** When to ask again although nothing has changed, as for a certificate's renewal. */
  readonly retryAfterMs?: number;
}

/** Why a step cannot go on yet. With no problem, it can. */
export interface Wait {
  readonly problem?: Problem;
  /** When to ask again although no watched object has changed. */
  readonly retryAfterMs?: number;
}

export interface ResourceReading {
  readonly health: ResourceHealth;
  /** Until then, asking again gives this same reading. */
  readonly retryAfterMs: number;
}

export interface RuntimeInput {
  /** The package's own, so that a change to what the runtime has read wakes it. */
  readonly state: ClusterState;
  /** Undefined when the Provider is gone and its revision lives on. */
  readonly provider: Package | undefined;
  readonly revision: ProviderRevision;
}

/** With either, the Deployment has no replicas. */
export interface Scaling {
  /** Why ActivationRules hold it. */
  readonly suspended?: string;
  /** It has nothing to do, and is ready without a pod. */
  readonly idle?: boolean;
  /** Set while the configured account lacks its permissions. A running pod is then not replaced. */
  readonly missingPermissions?: Problem;
}

/** Every call is idempotent, and sends nothing when all is as it should be. */
export interface Runtimes {
  /** Verifies the images of a revision that is to take over, and runs its start check. */
  checkStart(request: RuntimeInput): Promise<Wait>;
  /** Waits for the creates that a running revision has in flight, and then gives the state of its resources. */
  awaitCreates(request: RuntimeInput, maxWaitMs?: number): Promise<Wait & { readonly baseline?: ResourceBaseline }>;
  /** Reads the kinds that had Synced resources in the baseline, and counts the resources that no longer are. */
  readResources(request: RuntimeInput, baseline: ResourceBaseline, intervalMs: number): Promise<ResourceReading>;
  /** The last log line of a pod that crashed. */
  lastLogLine(pod: Pod): Promise<string | undefined>;
  endStartCheck(request: RuntimeInput): Promise<void>;
  /** Makes the certificates and the Service. Undefined for a package with nothing to run. */
  prepare(request: RuntimeInput): Promise<Webhooks | undefined>;
  /** Says that every installed object carries `target`. Only now is a certificate swapped, or an old Service deleted. */
  confirm(request: RuntimeInput, target: Webhooks): Promise<void>;
  /** Makes the account and the Deployment. `halted` says that it is down on purpose, though it has work. */
  run(request: RuntimeInput, scaling?: Scaling): Promise<Readiness & Wait & { readonly halted?: boolean }>;

  /** Removes this revision's Deployment. Resolves to whether its pods are gone too. */
  stop(request: RuntimeInput): Promise<boolean>;
}

export interface RevisionRoles {
  /** Another process writes them, and `ensure` only waits for that. */
  readonly isExternal?: boolean;
  /** Says that a revision's CRDs are being written, so that its roles are written once, when `ensure` is called. */
  defer(revision: ProviderRevision): void;
  /** Writes the revision's roles and bindings now. */
  ensure(revision: ProviderRevision, state: ClusterState): Promise<Readiness>;
}

export interface ActivationRules extends Subscribable {
  /** Why a revision that is not yet committed must wait, if it must. */
  hold(revision: Revision): string | undefined;
  /** Why a committed revision's runtime must be scaled to zero, if it must. */
  suspension(revision: Revision): string | undefined;
}
