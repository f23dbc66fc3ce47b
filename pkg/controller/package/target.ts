// From spec.package to the revision that stands for it.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { RUNNING } from '../../../apis/metadata.ts';
import { revisionName } from '../../../apis/names.ts';
import type { Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { isUnread, type Revision } from '../../../apis/revision.ts';
import { blockingFindings, contentProblem, holdProblem } from '../../model/lifecycle/release-check.ts';
import { missingRevisionOf, restoredRevision } from '../../model/lifecycle/restore.ts';
import {
  followPackage,
  knownDigest,
  knownRevision,
  newRevision,
  recordContent,
  revisionOfDigest,
} from '../../model/lifecycle/revisions.ts';
import { registryProblem } from '../../model/runtime/settings.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import { fetchProblem, type ReconcileContext } from './context.ts';
import { RECHECK_MS } from './cutover.ts';
import { removeFinalizer } from './deactivate.ts';

/** `replacing` says that the committed revision has been stopped, to be made again. */
export type Target = { readonly revision: Revision } | { readonly problem: Problem; readonly replacing?: boolean };

export async function resolveTarget(context: ReconcileContext, pkg: Package): Promise<Target> {
  const unrestored = await restoreRunning(context, pkg);
  if (unrestored) return { problem: unrestored, replacing: true };
  const reference = pkg.spec.package;
  const unqualified = registryProblem(settingsFor(reference, context.state.imageConfigs).image);
  if (unqualified) return { problem: { reason: 'PackageUnavailable', message: unqualified } };
  const known = knownRevision(pkg, context.revisions);
  const fetch = context.fetch(reference, pkg, knownDigest(pkg, context.revisions));
  if (fetch.state !== 'ready') {
    const rejected = fetch.state === 'failed' && fetch.problem.reason === 'VerificationFailed';
    return known && !rejected ? follow(context, pkg, known) : { problem: fetchProblem(reference, fetch) };
  }

  const { content } = fetch;
  const flaw = contentProblem(pkg, content);
  if (flaw) return { problem: flaw };

  const existing = revisionOfDigest(pkg, context.revisions, content.digest);
  if (!existing) return create(context, pkg, content);
  if (isDeleting(existing)) return replace(context, existing);
  const problem = await adoptionProblem(context, pkg, existing, content);
  if (problem) return { problem };
  await context.edit(recordContent(pkg.metadata.name, context.fresh(existing), content));
  return follow(context, pkg, context.fresh(existing));
}

async function restoreRunning(context: ReconcileContext, pkg: Package): Promise<Problem | undefined> {
  const missing = missingRevisionOf(pkg, context.state);
  if (!missing) return undefined;
  const fetch = context.fetch(missing.image, pkg, missing.digest);
  if (fetch.state === 'ready') {
    await context.ports.writer.create(restoredRevision(pkg, missing.image, fetch.content, context.state));
    return undefined;
  }
  const { reason, message } = fetchProblem(missing.image, fetch);
  return {
    reason,
    message: `${message}. That release ran before. To go on without it, remove the annotation ${RUNNING}.`,
  };
}

async function create(context: ReconcileContext, pkg: Package, content: PackageContent): Promise<Target> {
  const revision = newRevision(pkg, content, context.state);
  const { metadata } = await context.ports.writer.create(revision);
  return { revision: context.fresh({ ...revision, metadata }) };
}

async function follow(context: ReconcileContext, pkg: Package, revision: Revision): Promise<Target> {
  await context.edit(followPackage(pkg, revision, context.revisions));
  return { revision: context.fresh(revision) };
}

/** Someone deleted the current revision. Only now that its content is at hand may it go, to be made again. */
async function replace(context: ReconcileContext, revision: Revision): Promise<Target> {
  const replacing = context.committed?.metadata.name === revision.metadata.name;
  await removeFinalizer(context, revision);
  return {
    problem: { reason: 'Installing', message: `making the deleted revision ${revision.metadata.name} again` },
    replacing,
  };
}

/** A running revision that Crossplane made, and whose name does not vouch for this digest: its tag may have moved. */
async function adoptionProblem(context: ReconcileContext, pkg: Package, revision: Revision, content: PackageContent) {
  const { name } = revision.metadata;
  const vouched = !isUnread(revision) || name === revisionName(pkg.metadata.name, content.digest);
  if (vouched || context.committed?.metadata.name !== name) return undefined;
  const pending = { pkg, revision, content };
  const findings = await context.ports.checks.findings(pending, context.state, false);
  const problem = holdProblem(pkg, content.digest, blockingFindings(pending, context.state, findings));
  if (problem) context.retryAfter(RECHECK_MS);
  return problem;
}
