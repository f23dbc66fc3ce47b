// A package's revisions: which is current, what it looks like, and which leave the history.
import { timestamp } from '../../apis/conditions.ts';
import { PKG_GROUP } from '../../apis/kind.ts';
import { isDeleting, ownersOf, referenceTo, type OwnerReference } from '../../apis/kubernetes.ts';
import {
  ADMITTED,
  annotationOf,
  DIGEST,
  FALLBACK,
  isAnchor,
  isAnchored,
  isPaused,
  PACKAGE_LABEL,
  RECORDED_META,
  REVISION_FINALIZER,
  ROLLED_BACK,
  STATE_PREFIX,
  stateAnnotations,
  WARNINGS,
  PAUSED,
} from '../../apis/marks.ts';
import { revisionName } from '../../apis/names.ts';
import type { Package } from '../../apis/package.ts';
import { isActive, type RecordedMeta, type Revision } from '../../apis/revision.ts';
import { canonicalJson } from '../util/hash.ts';
import type { PackageContent } from '../xpkg/content.ts';
import { editOf, withFinalizer } from './edits.ts';
import type { Edit, Subject } from './state.ts';

type Identified = Pick<PackageContent, 'digest' | 'meta'>;

export function isManual(pkg: Package | undefined): boolean {
  return pkg?.spec.revisionActivationPolicy === 'Manual';
}

export function newestFirst(revisions: readonly Revision[]): Revision[] {
  return revisions.toSorted((a, b) => b.spec.revision - a.spec.revision);
}

/** The revision that spec.package has already been resolved to, which spares the registry. */
export function knownRevision(pkg: Package, revisions: readonly Revision[]): Revision | undefined {
  return newestFirst(revisions).find(
    (revision) =>
      revision.spec.image === pkg.spec.package &&
      !isDeleting(revision) &&
      (annotationOf(revision, DIGEST) !== undefined || isAnchored(revision)),
  );
}

/** The revision of `digest`. One that Crossplane made is recognised by its name or, whatever its name, its image. */
export function revisionOfDigest(pkg: Package, revisions: readonly Revision[], digest: string): Revision | undefined {
  const unread = newestFirst(revisions).filter((revision) => annotationOf(revision, DIGEST) === undefined);
  return (
    revisions.find((revision) => annotationOf(revision, DIGEST) === digest) ??
    revisions.find((revision) => revision.metadata.name === revisionName(pkg.metadata.name, digest)) ??
    unread.find((revision) => revision.spec.image === pkg.spec.package)
  );
}

/** An upgrade starts Inactive: it becomes Active only once it is known to be installable. */
export function newRevision(
  pkg: Package,
  revisions: readonly Revision[],
  content: Identified,
  serving: boolean,
): Revision {
  const metadata = {
    name: revisionName(pkg.metadata.name, content.digest),
    ...recordOf(pkg.metadata.name, content),
    finalizers: [REVISION_FINALIZER],
    ownerReferences: [referenceTo(pkg, true)],
  };
  const desiredState = isManual(pkg) ? '' : serving ? 'Inactive' : 'Active';
  const state = { desiredState, revision: highestNumber(revisions) + 1 };
  const apiVersion = `${PKG_GROUP}/v1`;
  return pkg.kind === 'Provider'
    ? { apiVersion, kind: 'ProviderRevision', metadata, spec: { ...inherited(pkg), ...runtimeSpec(pkg), ...state } }
    : { apiVersion, kind: 'ConfigurationRevision', metadata, spec: { ...inherited(pkg), ...state } };
}

/** Hands the package's settings down to its current revision, and makes that the newest. */
export function followPackage(
  pkg: Package,
  revision: Revision,
  revisions: readonly Revision[],
): Edit<Revision> | undefined {
  const rolledBack = annotationOf(revision, ROLLED_BACK) !== undefined;
  return editOf(revision, {
    spec: {
      ...inherited(pkg),
      ...(pkg.kind === 'Provider' && runtimeSpec(pkg)),
      ...(!rolledBack && { revision: numberAsNewest(revision, revisions) }),
    },
  });
}

/** Records on a revision what its verified content says. */
export function recordContent(name: string, revision: Revision, content: Identified): Edit<Revision> | undefined {
  return editOf(revision, { metadata: recordOf(name, content) });
}

/** Ties a revision to its package again, as after a restore, and anchors one that serves. */
export function secure(
  subject: Subject,
  revision: Revision,
  anchor: OwnerReference | undefined,
): Edit<Revision> | undefined {
  const { pkg } = subject;
  if (isDeleting(revision) || isPaused(revision)) return undefined;
  let owners = ownersOf(revision);
  if (pkg && !isDeleting(pkg) && !owners.some(({ uid }) => uid === pkg.metadata.uid)) {
    owners = [...owners.filter(({ kind }) => kind !== pkg.kind), referenceTo(pkg, true)];
  }
  if (anchor && !owners.some(({ uid }) => uid === anchor.uid))
    owners = [...owners.filter((one) => !isAnchor(one)), anchor];
  const finalizers = withFinalizer(revision, REVISION_FINALIZER);
  return editOf(revision, {
    metadata: { ownerReferences: owners, finalizers, labels: { [PACKAGE_LABEL]: subject.name } },
  });
}

export interface Admission {
  readonly anchor: OwnerReference;
  readonly now: Date;
  readonly warnings: string | undefined;
  /** The revision to go back to if this one's runtime never becomes available. */
  readonly fallback: Revision | undefined;
}

/** The one write that commits to a revision. Whatever happens after it, the next turn finishes the cutover. */
export function admit(
  revision: Revision,
  revisions: readonly Revision[],
  admission: Admission,
): Edit<Revision> | undefined {
  return editOf(revision, {
    metadata: {
      ownerReferences: [...ownersOf(revision).filter((owner) => !isAnchor(owner)), admission.anchor],
      annotations: {
        [ADMITTED]: timestamp(admission.now),
        [WARNINGS]: admission.warnings,
        [FALLBACK]: admission.fallback?.metadata.name,
        [ROLLED_BACK]: undefined,
      },
    },
    spec: { revision: numberAsNewest(revision, revisions) },
  });
}

export function activate(revision: Revision): Edit<Revision> | undefined {
  return editOf(revision, { spec: { desiredState: 'Active' } });
}

export function deactivate(revision: Revision): Edit<Revision> | undefined {
  return editOf(revision, {
    metadata: { ownerReferences: ownersOf(revision).filter((owner) => !isAnchor(owner)) },
    spec: { desiredState: 'Inactive' },
  });
}

/** Under the Manual policy, the user's word stops even the revision that serves. */
export function isSwitchedOff({ pkg }: Subject, serving: Revision): boolean {
  return isManual(pkg) && !isActive(serving) && !isPaused(serving);
}

/** The revisions beyond the history limit. Those that never ran go first, as they are no place to roll back to. */
export function surplusRevisions(
  pkg: Package,
  revisions: readonly Revision[],
  needed: readonly (Revision | undefined)[],
): Revision[] {
  const limit = pkg.spec.revisionHistoryLimit;
  if (limit <= 0) return [];
  const names = new Set(needed.flatMap((revision) => revision?.metadata.name ?? []));
  const spare = newestFirst(revisions).filter(
    (revision) => !isDeleting(revision) && !names.has(revision.metadata.name),
  );
  const ran = (revision: Revision) => Number(annotationOf(revision, ADMITTED) !== undefined);
  // A revision that waits to take over does not push the last good one out.
  return spare.toSorted((a, b) => ran(b) - ran(a)).slice(isManual(pkg) ? Math.max(0, limit + 1 - names.size) : limit);
}

function highestNumber(revisions: readonly Revision[]): number {
  return Math.max(0, ...revisions.map((revision) => revision.spec.revision));
}

function numberAsNewest(revision: Revision, revisions: readonly Revision[]): number {
  const highest = highestNumber(revisions.filter((other) => other.metadata.name !== revision.metadata.name));
  return revision.spec.revision > highest ? revision.spec.revision : highest + 1;
}

function inherited({ spec }: Package) {
  const { packagePullPolicy, packagePullSecrets, ignoreCrossplaneConstraints, skipDependencyResolution } = spec;
  const { commonLabels, commonAnnotations } = spec;
  return {
    image: spec.package,
    packagePullPolicy,
    packagePullSecrets,
    ignoreCrossplaneConstraints,
    skipDependencyResolution,
    commonLabels,
    commonAnnotations,
  };
}

function runtimeSpec({ metadata, spec }: Extract<Package, { kind: 'Provider' }>) {
  return {
    runtimeConfigRef: spec.runtimeConfigRef,
    tlsServerSecretName: `${metadata.name}-tls-server`,
    tlsClientSecretName: `${metadata.name}-tls-client`,
  };
}

function recordOf(packageName: string, { digest, meta }: Identified) {
  const { dependencies, capabilities, crossplaneConstraint } = meta;
  const recorded: RecordedMeta = { dependencies, capabilities, crossplaneConstraint };
  // A package has no say in xfam's state, and cannot pause its own revision.
  const own = Object.entries(meta.annotations).filter(([key]) => !key.startsWith(STATE_PREFIX) && key !== PAUSED);
  return {
    labels: { ...meta.labels, [PACKAGE_LABEL]: packageName },
    annotations: stateAnnotations({
      ...Object.fromEntries(own),
      [DIGEST]: digest,
      [RECORDED_META]: canonicalJson(recorded),
    }),
  };
}
