// After a restore from a backup, keeps the same revision running and keeps held upgrades held.
import { z } from 'zod';
import { isConditionTrue, timestamp } from '../../../apis/conditions.ts';
import { isDeleting, type KubeObject, ownersOf, referenceTo } from '../../../apis/kubernetes.ts';
import {
  annotationOf,
  COMMITTED_UID,
  DIGEST,
  isAnchor,
  parseJsonAnnotation,
  RUNNING,
  stateAnnotations,
} from '../../../apis/metadata.ts';
import { isManual, keyOf, type Package } from '../../../apis/package.ts';
import { type Problem, REASONS } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { describeFindings, type Finding } from '../../format/crd/findings.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import { canonicalJson } from '../../util/hash.ts';
import { ClusterState } from '../state/cluster-state.ts';
import { restoreLeftMs } from '../state/restore.ts';
import { type Edit, editOf } from './edits.ts';
import { droppedDefinitions } from './objects.ts';
import { upgradeHeldProblem, isOverridden, overrideAdvice, type PendingRevision } from './release-check.ts';
import { newRevision, UNKNOWN_UID } from './revisions.ts';

const Running = z.object({ name: z.string(), image: z.string(), digest: z.string() });

/**
 * The edit that sets or removes the package's `running` annotation. It names the committed revision whenever
 * spec.package may not, which is during a hold (`problem`) and under the Manual policy. It is left as it is while an
 * upgrade is in progress.
 */
export function recordRunning(
  key: string,
  problem: Problem | undefined,
  state: ClusterState,
): Edit<Package> | undefined {
  const [pkg, committed] = [state.packageOf(key), state.committedRevision(key)];
  const isOnItsWay = committed && problem && REASONS[problem.reason].stage === 'progressing';
  if (!pkg || isOnItsWay || findUnrestoredRevision(pkg, state)) return undefined;
  const digest = annotationOf(committed, DIGEST);
  const record = digest &&
    (problem ?? isManual(pkg)) && { name: pkg.metadata.name, image: committed?.spec.image, digest };
  const annotations = record ? stateAnnotations({ [RUNNING]: canonicalJson(record) }) : { [RUNNING]: undefined };
  return editOf(pkg, { metadata: { annotations } });
}

/**
 * The revision in the package's `running` annotation, if the package was restored and that revision was not. A copy of
 * the package under another name ignores the annotation.
 */
export function findUnrestoredRevision(pkg: Package, state: ClusterState): z.infer<typeof Running> | undefined {
  const record = parseJsonAnnotation(pkg, RUNNING, Running);
  if (record?.name !== pkg.metadata.name || state.committedRevision(keyOf(pkg))) return undefined;
  return state.revisionsOf(keyOf(pkg)).some((one) => annotationOf(one, DIGEST) === record.digest) ? undefined : record;
}

/** Builds the missing revision as already committed. It needs no upgrade check, because it ran before the backup. */
export function restoredRevision(pkg: Package, image: string, content: PackageContent, state: ClusterState): Revision {
  const { metadata, spec, ...rest } = newRevision(pkg, content, state);
  const annotations = { ...metadata.annotations, [COMMITTED_UID]: UNKNOWN_UID };
  return Object.assign(rest, {
    metadata: { ...metadata, annotations, ownerReferences: [referenceTo(pkg, true), state.anchor] },
    spec: { ...spec, image, desiredState: 'Active' },
  }) as Revision;
}

/** Holds an upgrade for ten minutes after a restore, if it could harm objects that have not been restored yet. */
export function restoreHold(
  { pkg, content }: PendingRevision,
  findings: readonly Finding[],
  state: ClusterState,
  now: Date,
): Problem | undefined {
  const committed = state.committedRevision(keyOf(pkg));
  const ms = restoreLeftMs(committed, now);
  if (ms === 0 || isOverridden(pkg, content.digest)) return undefined;
  // Until the running revision has its CRDs back, there is nothing to compare with.
  const isHarmless = findings.length === 0 && isConditionTrue(committed, 'RevisionHealthy');
  if (isHarmless && droppedDefinitions(keyOf(pkg), content, state).length === 0) return undefined;
  const why = `The cluster was restored from a backup, and objects that it would harm may arrive until ${timestamp(new Date(now.getTime() + ms))}.`;
  return upgradeHeldProblem(pkg, `${why} ${describeFindings(findings)}${overrideAdvice(pkg, content.digest)}`);
}

/**
 * Replaces the anchor of the cluster that `live` was restored from by this cluster's, before the garbage collector
 * finds the object without an owner.
 */
export function reanchor(live: KubeObject, state: ClusterState): Edit | undefined {
  const ownerReferences = ownersOf(live).map((owner) =>
    isAnchor(owner) && owner.uid !== state.anchor.uid ? state.anchor : owner,
  );
  return isDeleting(live) ? undefined : editOf(live, { metadata: { ownerReferences } });
}
