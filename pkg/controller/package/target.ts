// From spec.package to the revision that stands for it.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { annotationOf, DIGEST } from '../../../apis/marks.ts';
import { revisionName } from '../../../apis/names.ts';
import type { Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { blockingFindings, holdProblem, packageProblem } from '../../lifecycle/admission.ts';
import { wantedObjects } from '../../lifecycle/objects.ts';
import {
  followPackage,
  knownRevision,
  newRevision,
  recordContent,
  revisionOfDigest,
} from '../../lifecycle/revisions.ts';
import { hasRegistry } from '../../oci/reference.ts';
import type { PackageContent } from '../../xpkg/content.ts';
import { RECHECK_MS } from './admit.ts';
import { letGo } from './retire.ts';
import { fetchProblem, type Turn } from './turn.ts';

/** `replacing` says that the serving revision has been stopped, to be made again. */
export type Target = { readonly revision: Revision } | { readonly problem: Problem; readonly replacing?: boolean };

export async function resolveTarget(turn: Turn, pkg: Package): Promise<Target> {
  const reference = pkg.spec.package;
  // Only Crossplane 1 let such a reference in. Its default registry was not Docker Hub, where anyone may own that name.
  if (!hasRegistry(turn.ports.settingsOf(reference).image)) {
    const message = `${reference} names no registry. Put the one that Crossplane used before it in spec.package, as xfam doctor --fix does.`;
    return { problem: { reason: 'PackageUnavailable', message } };
  }
  const known = knownRevision(pkg, turn.revisions);
  const digest = pkg.spec.packagePullPolicy === 'Always' ? undefined : annotationOf(known, DIGEST);
  const fetch = turn.fetch(reference, pkg, digest);
  if (fetch.state !== 'ready') {
    const rejected = fetch.state === 'failed' && fetch.unverified;
    return known && !rejected ? follow(turn, pkg, known) : { problem: fetchProblem(reference, fetch) };
  }

  const { content } = fetch;
  const flaw = packageProblem(pkg.kind, content);
  if (flaw) return { problem: { reason: 'PackageUnavailable', message: `${reference} cannot be installed: ${flaw}` } };

  const existing = revisionOfDigest(pkg, turn.revisions, content.digest);
  if (!existing) return create(turn, pkg, content);
  if (isDeleting(existing)) return replace(turn, existing);
  const problem = await adoptionProblem(turn, pkg, existing, content);
  if (problem) return { problem };
  await turn.edit(recordContent(pkg.metadata.name, turn.fresh(existing), content));
  return follow(turn, pkg, turn.fresh(existing));
}

async function create(turn: Turn, pkg: Package, content: PackageContent): Promise<Target> {
  const revision = newRevision(pkg, turn.revisions, content, turn.serving !== undefined);
  const { metadata } = await turn.ports.writer.create(revision);
  return { revision: turn.fresh({ ...revision, metadata }) };
}

async function follow(turn: Turn, pkg: Package, revision: Revision): Promise<Target> {
  await turn.edit(followPackage(pkg, revision, turn.revisions));
  return { revision: turn.fresh(revision) };
}

/** Someone deleted the current revision. Only now that its content is at hand may it go, to be made again. */
async function replace(turn: Turn, revision: Revision): Promise<Target> {
  const replacing = turn.serving?.metadata.name === revision.metadata.name;
  await letGo(turn, revision);
  return {
    problem: { reason: 'Installing', message: `making the deleted revision ${revision.metadata.name} again` },
    replacing,
  };
}

/** A running revision that Crossplane made, and whose name does not vouch for this digest: its tag may have moved. */
async function adoptionProblem(turn: Turn, pkg: Package, revision: Revision, content: PackageContent) {
  const { name } = revision.metadata;
  const vouched =
    annotationOf(revision, DIGEST) !== undefined || name === revisionName(pkg.metadata.name, content.digest);
  if (vouched || turn.serving?.metadata.name !== name) return undefined;
  const wanted = wantedObjects(turn.subject, content, turn.ports.view);
  const findings = await turn.ports.inspector.check(content, wanted, { dryRun: false, rollback: false });
  const problem = holdProblem(pkg, content.digest, blockingFindings(pkg, content.digest, findings));
  if (problem) turn.retryAfter(RECHECK_MS);
  return problem;
}
