// Who takes part in a rollout: the Providers of one family and publisher that are moving to the same tag. Each keeps its
// state in an annotation on its new revision, so a restart or a restore continues the rollout.
import { z } from 'zod';
import { isDeleting } from '../../../apis/kubernetes.ts';
import {
  annotationOf,
  FALLBACK,
  isPaused,
  parseJsonAnnotation,
  ROLLED_BACK,
  ROLLOUT,
  ROLLOUT_STEPS,
} from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { isManual, keyOf, type Package, PROVIDERS } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { splitReference, withVersion } from '../../client/oci/reference.ts';
import { groupBy } from '../../util/collections.ts';
import { canonicalJson } from '../../util/hash.ts';
import { type Edit, editOf } from '../lifecycle/edits.ts';
import { familyOf } from '../rbac/membership.ts';
import { trialOutcome } from '../runtime/trial.ts';
import { currentChoice, readMembership, serviceRepository } from '../solver/members.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { owningFamily } from '../state/dependents.ts';
import { packageHealthFromStatus } from '../state/health.ts';
import type { Upgrade } from './steps.ts';

/** The annotation `state.xfam.dev/rollout`. The package loop writes the first two fields, and the rollout the others. */
const RolloutEntry = z.object({
  /** When the revision passed its upgrade check. */
  joinedAt: z.string(),
  startCheck: z.enum(['running', 'passed', 'failed']),
  /** Set once the revision may take over. */
  step: z.object({ number: z.number(), kind: z.enum(['shared', 'canary', 'wave']) }).optional(),
  /** Why the revision may not take over: another member has failed. */
  haltedBy: z.string().optional(),
  /** Why the revision, which has taken over, is to be rolled back: another member has been. */
  rollBackFor: z.string().optional(),
  /** Set when the failure behind `haltedBy` or `rollBackFor` is gone: when the revision may go on. */
  resumeAt: z.string().optional(),
});
export type RolloutEntry = z.infer<typeof RolloutEntry>;

export interface RolloutMember extends Upgrade {
  readonly name: string;
  readonly entry: RolloutEntry;
  /** True while the new revision is the committed one. */
  readonly hasMoved: boolean;
}

export interface Rollout {
  readonly members: readonly RolloutMember[];
  /** The names of the Providers that are moving to the same tag, and whose upgrade has not been checked yet. */
  readonly expected: readonly string[];
}

export function readRolloutEntry(revision: Revision | undefined): RolloutEntry | undefined {
  return parseJsonAnnotation(revision, ROLLOUT, RolloutEntry);
}

/** The write that gives a revision this entry, or none. A rollback on another member's account ends with its cause. */
export function rolloutEntryEdit(revision: Revision, entry: RolloutEntry | undefined): Edit | undefined {
  const endsRollback = readRolloutEntry(revision)?.rollBackFor !== undefined && entry?.rollBackFor === undefined;
  const annotations = { [ROLLOUT]: entry && canonicalJson(entry), ...(endsRollback && { [ROLLED_BACK]: undefined }) };
  return editOf(revision, { metadata: { annotations } });
}

/**
 * True if this upgrade waits for a step of its family's rollout. A first install does not, nor does the only Provider of
 * a family, nor a return from a revision that has not passed its trial.
 */
export function movesInSteps({ pkg, revision }: Upgrade, state: ClusterState): boolean {
  const [family, running] = [familyOf(revision), state.committedRevision(keyOf(pkg))];
  if (family === undefined || !running || !allowsSteps(pkg, state)) return false;
  if (annotationOf(running, FALLBACK) === revision.metadata.name && trialOutcome(running) !== 'good') return false;
  return (
    state.countRevisionsInFamily(family) >
    state.revisionsOf(keyOf(pkg)).filter((own) => familyOf(own) === family).length
  );
}

/** True if xfam manages the Provider and activates its revisions, and a user has not switched the steps off. */
function allowsSteps(pkg: Package, state: ClusterState): boolean {
  return state.managerOf(keyOf(pkg)) === 'xfam' && !isManual(pkg) && annotationOf(pkg, ROLLOUT_STEPS) !== 'false';
}

/** Equal for the images that one rollout brings: those of one publisher that have the same tag. */
export function rolloutKey(image: string, { identities }: Pick<ClusterState, 'identities'>): string {
  return `${identities.publisherOf(image)} ${splitReference(image).tag ?? ''}`;
}

/** The rollouts among the Providers with this family label. There is usually one at most. */
export function findRollouts(family: string, state: ClusterState): Rollout[] {
  const { identities } = state;
  const providers = [...new Set(state.revisionsInFamily(family).map(packageKeyOf))]
    .flatMap((key) => state.packageOf(key) ?? [])
    .filter((pkg) => allowsSteps(pkg, state) && !isDeleting(pkg) && !isPaused(pkg));
  const members = providers.flatMap((pkg): RolloutMember[] => {
    const revision = requestedRevision(pkg, state);
    const entry = readRolloutEntry(revision);
    const hasMoved = revision === state.committedRevision(keyOf(pkg));
    return revision && entry ? [{ name: pkg.metadata.name, pkg, revision, entry, hasMoved }] : [];
  });
  const arriving = providers.flatMap((pkg) => {
    const image = findUncheckedImage(pkg, state);
    return image ? [{ name: pkg.metadata.name, key: rolloutKey(image, { identities }) }] : [];
  });
  return [...groupBy(members, ({ pkg }) => rolloutKey(pkg.spec.package, { identities }))].map(([key, together]) => ({
    members: together.sort((a, b) => (a.name < b.name ? -1 : 1)),
    expected: arriving.filter((one) => one.key === key).map(({ name }) => name),
  }));
}

/** The family's revisions that have a rollout entry although their Provider now asks for another, or uses no steps. */
export function findAbandonedRevisions(family: string, state: ClusterState): Revision[] {
  return state.revisionsInFamily(family).filter((revision) => {
    const pkg = state.packageOf(packageKeyOf(revision));
    if (!pkg || annotationOf(revision, ROLLOUT) === undefined || state.managerOf(keyOf(pkg)) !== 'xfam') return false;
    return !allowsSteps(pkg, state) || requestedRevision(pkg, state) !== revision;
  });
}

/** The newest revision of the package's spec.package. */
function requestedRevision(pkg: Package, state: ClusterState): Revision | undefined {
  return state.revisionsOf(keyOf(pkg)).find(({ spec }) => spec.image === pkg.spec.package);
}

/** The image that a running Provider is about to move to, while that is being written, fetched or checked. */
function findUncheckedImage(pkg: Package, state: ClusterState): string | undefined {
  const running = state.committedRevision(keyOf(pkg));
  if (!running) return undefined;
  const unwritten = findUnwrittenImage(pkg, state);
  if (unwritten) return unwritten;
  const isChecked = running.spec.image === pkg.spec.package || readRolloutEntry(requestedRevision(pkg, state));
  return !isChecked && ['Pending', 'Installing'].includes(packageHealthFromStatus(pkg, state).state)
    ? pkg.spec.package
    : undefined;
}

/** The image that the Provider's ProviderFamily has chosen for it, and has yet to write to its spec. */
function findUnwrittenImage(pkg: Package, state: ClusterState): string | undefined {
  const family = owningFamily(pkg, state);
  const choice = family && currentChoice(family);
  const { service = '', reference } = readMembership(state.get(PROVIDERS, pkg.metadata.name)) ?? {};
  if (!choice || !family.spec.services.includes(service)) return undefined;
  const image = withVersion(serviceRepository(family, service), choice.version);
  return image === reference ? undefined : image;
}
