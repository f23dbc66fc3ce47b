// The interfaces through which the package loop uses the solver, the runtimes, the RBAC manager and ActivationRules. A
// subscriber is called with a package's key when the answer for that package changes.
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
   * Tells the solver which release `pkg` is to run. With undefined, the package keeps the dependencies of what runs.
   * Returns the result for exactly that release, or `unknown` until it is solved.
   */
  request(pkg: Package, wanted: Release | undefined): Outcome;
  /** The latest outcome of any package. */
  outcomeOf(packageKey: string): Outcome;
}

export interface Readiness {
  readonly ready: boolean;
  /** If not ready: the cause and the next step. If ready: a warning, if there is one. */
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
  /**
   * The package's own view of the cluster, so that a change to an object that the runtime reads reconciles the package.
   */
  readonly state: ClusterState;
  /** Undefined when the Provider is gone and its revision lives on. */
  readonly provider: Package | undefined;
  readonly revision: ProviderRevision;
}

/** With `suspended` or `idle`, the Deployment has no replicas. */
export interface Scaling {
  /** Why an ActivationRule keeps the provider at zero replicas. */
  readonly suspended?: string;
  /** The provider has no active kind or is asleep, and counts as ready without a pod. */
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
  /** Writes the ServiceAccount while the previous revision's pods end, which shortens the time with no pod. */
  prepareAccount(request: RuntimeInput): Promise<void>;
  /**
   * Called once every CRD and webhook configuration points at `target`. Only then is a renewed certificate put to use,
   * or an old Service deleted.
   */
  confirm(request: RuntimeInput, target: Webhooks): Promise<void>;
  /**
   * Writes the ServiceAccount and the Deployment. `halted` means that a stop or an ActivationRule keeps it at zero
   * replicas.
   */
  run(request: RuntimeInput, scaling?: Scaling): Promise<Readiness & Wait & { readonly halted?: boolean }>;

  /** Removes this revision's Deployment. Resolves to whether its pods are gone too. */
  stop(request: RuntimeInput): Promise<boolean>;
}

export interface RevisionRoles {
  /** Another process writes the roles, and `ensure` only checks that they exist. */
  readonly isExternal?: boolean;
  /**
   * Tells the RBAC manager that the revision's CRDs are being written, so that it writes the roles once, when `ensure`
   * is called.
   */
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
