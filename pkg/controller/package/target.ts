// The target phase: resolves spec.package to a digest, and finds or creates the revision of that digest.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { isPaused, RUNNING } from '../../../apis/metadata.ts';
import { revisionName } from '../../../apis/names.ts';
import type { Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { lacksDigestAnnotation, type Revision } from '../../../apis/revision.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import { packageSize } from '../../model/lifecycle/capacity.ts';
import { pauseOf } from '../../model/lifecycle/cutover.ts';
import {
  blockingFindings,
  buildPendingRevision,
  familyAccessProblem,
  contentProblem,
  holdProblem,
} from '../../model/lifecycle/release-check.ts';
import { findUnrestoredRevision, restoredRevision } from '../../model/lifecycle/restore.ts';
import {
  copySettingsEdit,
  knownDigest,
  knownRevision,
  newRevision,
  recordContent,
  revisionOfDigest,
} from '../../model/lifecycle/revisions.ts';
import { registryProblem } from '../../model/runtime/settings.ts';
import { type PhaseResult, RECHECK_MS, type ReconcileContext, waitingForDownload } from './context.ts';
import { finalizeDeletedRevision } from './deactivate.ts';

/** How often a package that was refused for lack of memory looks whether other packages have made room. */
const ADMISSION_RETRY_MS = 30_000;

export interface Target extends PhaseResult {
  /** Absent if there is a problem, and for a package that is paused or being deleted. */
  readonly revision?: Revision;
  /** The revision that ran is missing or is being recreated, so no later phase may start or stop anything. */
  readonly leavesRevisionsAlone?: boolean;
}

/** Finds or creates the revision of the package's spec.package. */
export async function resolveTarget(context: ReconcileContext): Promise<Target> {
  const { pkg } = context;
  if (isPaused(pkg)) return { problem: pauseOf(pkg) };
  if (!pkg || isDeleting(pkg)) return {};
  const target = (await recreateRevisionAfterRestore(context, pkg)) ?? (await findOrCreateRevision(context, pkg));
  if (!target.revision) context.requestDependencies();
  return target;
}

/**
 * Fetches the package image and returns the revision of its digest. A revision that is already known is used even if
 * the fetch fails.
 */
async function findOrCreateRevision(context: ReconcileContext, pkg: Package): Promise<Target> {
  const reference = pkg.spec.package;
  const unqualified = registryProblem(settingsFor(reference, context.state.imageConfigs).image);
  if (unqualified) return { problem: { reason: 'PackageUnavailable', message: unqualified } };
  const known = knownRevision(pkg, context.revisions);
  // A revision of Crossplane's counts although xfam has not read its package yet.
  const isNew = !context.revisions.some(({ spec }) => spec.image === reference);
  const full = isNew ? context.ports.admit(pkg) : undefined;
  if (full) return { problem: full, retryAfterMs: ADMISSION_RETRY_MS };
  const fetch = context.fetch(reference, pkg, knownDigest(pkg, context.revisions));
  if (fetch.state !== 'ready') {
    const waiting = waitingForDownload(reference, fetch);
    if (!known || waiting.problem.reason === 'VerificationFailed') return waiting;
    return { revision: await copyPackageSettings(context, pkg, known), provisional: waiting.provisional };
  }

  const { content } = fetch;
  const invalid = contentProblem(pkg, content);
  if (invalid) return { problem: invalid };

  const existing = revisionOfDigest(pkg, context.revisions, content.digest);
  if (!existing) {
    const tooLarge = context.ports.admit(pkg, packageSize(content));
    if (tooLarge) return { problem: tooLarge, retryAfterMs: ADMISSION_RETRY_MS };
    const revision = newRevision(pkg, content, context.state);
    const { metadata } = await context.ports.writer.create(revision);
    return { revision: context.fresh({ ...revision, metadata }) };
  }
  if (isDeleting(existing)) {
    // Someone deleted the current revision. It may go only now that the package is at hand to create it again.
    const leavesRevisionsAlone = context.isCommitted(existing);
    await finalizeDeletedRevision(context, existing);
    const message = `making the deleted revision ${existing.metadata.name} again`;
    return { problem: { reason: 'Installing', message }, leavesRevisionsAlone };
  }
  // The running digest under another publisher's name needs no cutover, but it changes which family role applies.
  const isRepointed = context.isCommitted(existing) && existing.spec.image !== reference;
  const problem =
    (await checkAdoptedRevision(context, pkg, existing, content)) ??
    (isRepointed ? familyAccessProblem(buildPendingRevision(pkg, content, context.state), context.state) : undefined);
  if (problem) return { problem, retryAfterMs: RECHECK_MS };
  await context.edit(recordContent(pkg.metadata.name, context.fresh(existing), content, context.state));
  return { revision: await copyPackageSettings(context, pkg, context.fresh(existing)) };
}

/**
 * If the package was restored from a backup without the revision that ran, creates that revision from the package's
 * `running` annotation. Returns a result only while its image cannot be fetched.
 */
async function recreateRevisionAfterRestore(context: ReconcileContext, pkg: Package): Promise<Target | undefined> {
  const missing = findUnrestoredRevision(pkg, context.state);
  if (!missing) return undefined;
  const fetch = context.fetch(missing.image, pkg, missing.digest);
  if (fetch.state === 'ready') {
    await context.ports.writer.create(restoredRevision(pkg, missing.image, fetch.content, context.state));
    return undefined;
  }
  const { problem, provisional } = waitingForDownload(missing.image, fetch);
  const message = `${problem.message}. That release ran before. To go on without it, remove the annotation ${RUNNING}.`;
  return { problem: { ...problem, message }, provisional, leavesRevisionsAlone: true };
}

/** Copies the package's settings to `revision`, gives it the highest revision number, and returns the result. */
async function copyPackageSettings(context: ReconcileContext, pkg: Package, revision: Revision): Promise<Revision> {
  await context.edit(copySettingsEdit(pkg, revision, context.revisions));
  return context.fresh(revision);
}

/**
 * Runs the upgrade check before xfam adopts a running revision of Crossplane's whose name does not match the digest.
 * The tag may have moved since Crossplane installed it, and then the CRDs would change.
 */
async function checkAdoptedRevision(
  context: ReconcileContext,
  pkg: Package,
  revision: Revision,
  content: PackageContent,
): Promise<Problem | undefined> {
  const isSameDigest =
    !lacksDigestAnnotation(revision) || revision.metadata.name === revisionName(pkg.metadata.name, content.digest);
  if (isSameDigest || !context.isCommitted(revision)) return undefined;
  const pending = { pkg, revision, content };
  const findings = await context.ports.checks.findings(pending, context.state, false);
  return holdProblem(pkg, content.digest, blockingFindings(pending, context.state, findings));
}
