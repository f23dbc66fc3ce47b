// Builds and edits a package's revisions, and chooses which to delete. Lists of revisions are sorted newest first.
import { timestamp } from '../../../apis/conditions.ts';
import { apiVersionOf, isDeleting, ownersOf, referenceTo, type OwnerReference } from '../../../apis/kubernetes.ts';
import {
  annotationOf,
  COMMITTED_AT,
  COMMITTED_UID,
  DIGEST,
  FALLBACK,
  INHERITED_RUNTIME,
  isAnchor,
  isAnchored,
  isPaused,
  PACKAGE_LABEL,
  PAUSED,
  RECORDED_META,
  REVISION_FINALIZER,
  ROLLED_BACK,
  STATE_PREFIX,
  stateAnnotations,
  WARNINGS,
  XFAM_PAUSED,
  KEPT_ACCOUNT,
  TRIAL,
} from '../../../apis/metadata.ts';
import { revisionName } from '../../../apis/names.ts';
import { packageKindInfo, packageKeyOf, hasRuntime } from '../../../apis/package-kinds.ts';
import { isManual, keyOf, type Package } from '../../../apis/package.ts';
import {
  isActive,
  lacksDigestAnnotation,
  packageNameOf,
  type RecordedMeta,
  type Revision,
  hasRunBefore,
} from '../../../apis/revision.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import { canonicalJson, hashOf } from '../../util/hash.ts';
import { META_NAME } from '../runtime/deployment.ts';
import type { TrialState } from '../runtime/trial.ts';
import { withHandoverAnnotations } from '../sharing/marks.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { OPTIONAL_KINDS, recordOfKinds } from './activation.ts';
import { PACKAGE_SIZE, packageSize } from './capacity.ts';
import { editOf, withFinalizer, type Edit } from './edits.ts';
import { recordWebhooks, WEBHOOKS } from './sleep.ts';

type Identified = Pick<PackageContent, 'digest' | 'meta' | 'objects' | 'summaryBytes'>;

/** Recorded in place of the UID that a restored revision had before the backup. */
export const UNKNOWN_UID = 'unknown';

/** The revision that spec.package was resolved to earlier, so that the registry need not be asked again. */
export function knownRevision(pkg: Package, revisions: readonly Revision[]): Revision | undefined {
  return revisions.find(
    (revision) =>
      revision.spec.image === pkg.spec.package &&
      !isDeleting(revision) &&
      (!lacksDigestAnnotation(revision) || isAnchored(revision)),
  );
}

/** The digest that spec.package was resolved to earlier. Undefined if the pull policy demands resolving it again. */
export function knownDigest(pkg: Package, revisions: readonly Revision[]): string | undefined {
  const { packagePullPolicy: policy, package: reference } = pkg.spec;
  // Each side-loaded build replaces the file of the same made-up digest.
  const mayMove = policy === 'Always' || (policy === 'Never' && reference.includes('@'));
  return mayMove ? undefined : annotationOf(knownRevision(pkg, revisions), DIGEST);
}

/**
 * The revision of `digest`. Crossplane's revisions record no digest, so they are matched by name or by image.
 * Crossplane 2.4 can create several for one digest, and then the active one is chosen.
 */
export function revisionOfDigest(pkg: Package, revisions: readonly Revision[], digest: string): Revision | undefined {
  const unread = revisions.filter((it) => lacksDigestAnnotation(it) && it.spec.image === pkg.spec.package);
  return (
    revisions.find((revision) => annotationOf(revision, DIGEST) === digest) ??
    unread.find(isActive) ??
    revisions.find((revision) => revision.metadata.name === revisionName(pkg.metadata.name, digest)) ??
    unread[0]
  );
}

/**
 * Builds the revision for `content`. In an upgrade it starts as Inactive, and becomes Active after it has passed the
 * checks.
 */
export function newRevision(pkg: Package, content: Identified, state: ClusterState): Revision {
  const key = keyOf(pkg);
  const { revisions: resource } = packageKindInfo(key);
  const usual = revisionName(pkg.metadata.name, content.digest);
  const namesake = state.get<Revision>(resource.kind, usual);
  // The usual name has only the first 50 characters of the package's name, so two packages can collide.
  const isTaken = namesake !== undefined && packageKeyOf(namesake) !== key;
  const { labels, annotations } = contentMetadata(pkg.metadata.name, content, state);
  // `kubectl replace` may have removed this annotation from the package, so the committed revision is the fallback.
  const runtimeConfig =
    annotationOf(pkg, INHERITED_RUNTIME) ?? annotationOf(state.committedRevision(key), INHERITED_RUNTIME);
  const metadata = {
    name: isTaken ? revisionName(pkg.metadata.name, hashOf([key, content.digest])) : usual,
    labels,
    annotations: { ...annotations, ...(runtimeConfig && { [INHERITED_RUNTIME]: runtimeConfig }) },
    finalizers: [REVISION_FINALIZER],
    ownerReferences: [referenceTo(pkg, true)],
  };
  const desiredState = isManual(pkg) ? '' : state.committedRevision(key) ? 'Inactive' : 'Active';
  const spec = { ...inheritedSpec(pkg), desiredState, revision: highestNumber(state.revisionsOf(key)) + 1 };
  const revision = resource.parse({ apiVersion: apiVersionOf(resource), kind: resource.kind, metadata, spec });
  return state.isHandedOver(key) ? withHandoverAnnotations(revision) : revision;
}

/** A copy of `revision` with the package's current settings. */
export function withPackageSettings(pkg: Package, revision: Revision): Revision {
  return Object.assign({}, revision, { spec: { ...revision.spec, ...inheritedSpec(pkg) } });
}

/**
 * The edit that copies the package's settings to its current revision and, unless that was rolled back, gives it the
 * highest revision number.
 */
export function copySettingsEdit(
  pkg: Package,
  revision: Revision,
  revisions: readonly Revision[],
): Edit<Revision> | undefined {
  const rolledBack = annotationOf(revision, ROLLED_BACK) !== undefined;
  return editOf(revision, {
    spec: {
      ...inheritedSpec(pkg),
      ...(!rolledBack && { revision: numberAsNewest(revision, revisions) }),
    },
  });
}

/** The edit that records the package's digest, metadata and dependencies on the revision. */
export function recordContent(
  name: string,
  revision: Revision,
  content: Identified,
  state: ClusterState,
): Edit<Revision> | undefined {
  return editOf(revision, { metadata: contentMetadata(name, content, state) });
}

/**
 * The edit that gives a revision its finalizer, its label and its package as an owner, which a restore may have
 * removed. The committed revision also gets `anchor`.
 */
export function ensureOwnerRefs(
  pkg: Package | undefined,
  revision: Revision,
  anchor: OwnerReference | undefined,
): Edit<Revision> | undefined {
  if (isDeleting(revision) || isPaused(revision)) return undefined;
  let owners = ownersOf(revision);
  if (pkg && !isDeleting(pkg) && !owners.some(({ uid }) => uid === pkg.metadata.uid)) {
    owners = [...owners.filter(({ kind }) => kind !== pkg.kind), referenceTo(pkg, true)];
  }
  const isAnchoring = anchor && !owners.some(({ uid }) => uid === anchor.uid);
  if (isAnchoring) owners = [...owners.filter((one) => !isAnchor(one)), anchor];
  // A revision that was committed before and lacks this cluster's anchor was restored from a backup.
  const uid = annotationOf(revision, COMMITTED_AT) === undefined ? revision.metadata.uid : UNKNOWN_UID;
  const annotations = isAnchoring ? { [COMMITTED_UID]: annotationOf(revision, COMMITTED_UID) ?? uid } : {};
  const finalizers = withFinalizer(revision, REVISION_FINALIZER);
  return editOf(revision, {
    metadata: {
      ownerReferences: owners,
      finalizers,
      annotations,
      labels: { [PACKAGE_LABEL]: packageNameOf(revision) },
    },
  });
}

export interface CommitOptions {
  readonly anchor: OwnerReference;
  readonly now: Date;
  readonly warnings?: string;
  /** The name of the revision's ServiceAccount, unless a runtime config names one. */
  readonly account?: string;
  /** The revision to go back to if this one fails its trial. */
  readonly fallback?: Revision;
  readonly trial?: TrialState;
}

/** The one write that commits to a revision. Whatever happens after it, the next reconcile finishes the cutover. */
export function commitRevision(
  revision: Revision,
  revisions: readonly Revision[],
  options: CommitOptions,
): Edit<Revision> | undefined {
  return editOf(revision, {
    metadata: {
      ownerReferences: [...ownersOf(revision).filter((owner) => !isAnchor(owner)), options.anchor],
      annotations: {
        [COMMITTED_AT]: timestamp(options.now),
        [COMMITTED_UID]: revision.metadata.uid,
        [WARNINGS]: options.warnings,
        [FALLBACK]: options.fallback?.metadata.name,
        [TRIAL]: options.trial && canonicalJson(options.trial),
        [KEPT_ACCOUNT]:
          hasRuntime(revision) && options.account !== revision.metadata.name ? options.account : undefined,
        [ROLLED_BACK]: undefined,
      },
    },
    spec: { revision: numberAsNewest(revision, revisions) },
  });
}

/** Undoes `commitRevision` on a revision that never ran, so that it is checked again as a new release. */
export function withdrawCommit(revision: Revision): Edit<Revision> | undefined {
  const written = [COMMITTED_AT, COMMITTED_UID, WARNINGS, FALLBACK, TRIAL];
  return editOf(revision, {
    metadata: {
      ownerReferences: ownersOf(revision).filter((owner) => !isAnchor(owner)),
      annotations: Object.fromEntries(written.map((key) => [key, undefined])),
    },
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

/** True if a Manual package's committed revision is not Active, which means that the user has switched it off. */
export function isSwitchedOff(pkg: Package | undefined, committed: Revision): boolean {
  return isManual(pkg) && !isActive(committed) && !isPaused(committed);
}

/**
 * The revisions to delete under revisionHistoryLimit. Revisions that never ran are deleted first, as nobody can go back
 * to them.
 */
export function surplusRevisions(
  pkg: Package,
  revisions: readonly Revision[],
  needed: readonly (Revision | undefined)[],
): Revision[] {
  const limit = pkg.spec.revisionHistoryLimit;
  if (limit <= 0) return [];
  const names = new Set(needed.flatMap((revision) => revision?.metadata.name ?? []));
  const spare = revisions.filter((revision) => !isDeleting(revision) && !names.has(revision.metadata.name));
  const ran = (revision: Revision) => Number(hasRunBefore(revision));
  // The `needed` revisions do not count against the limit, so that a held upgrade does not evict the last good
  // revision.
  return spare
    .toSorted((a, b) => ran(b) - ran(a) || b.spec.revision - a.spec.revision)
    .slice(isManual(pkg) ? Math.max(0, limit + 1 - names.size) : limit);
}

function highestNumber(revisions: readonly Revision[]): number {
  return Math.max(0, ...revisions.map((revision) => revision.spec.revision));
}

/** The `spec.revision` that makes `revision` the newest. */
function numberAsNewest(revision: Revision, revisions: readonly Revision[]): number {
  const highest = highestNumber(revisions.filter((other) => other.metadata.name !== revision.metadata.name));
  return revision.spec.revision > highest ? revision.spec.revision : highest + 1;
}

/** The spec fields that a revision copies from its package. */
function inheritedSpec({ metadata, spec }: Package) {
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
    ...('runtimeConfigRef' in spec && {
      runtimeConfigRef: spec.runtimeConfigRef,
      tlsServerSecretName: `${metadata.name}-tls-server`,
      tlsClientSecretName: `${metadata.name}-tls-client`,
    }),
  };
}

/** The labels and annotations that describe the package's content on its revision. */
function contentMetadata(packageName: string, content: Identified, state: ClusterState) {
  const { digest, meta } = content;
  const optionalKinds = recordOfKinds(content);
  const webhooks = meta.kind === 'Provider' && recordWebhooks(content);
  const { dependencies, capabilities, crossplaneConstraint } = meta;
  const recorded: RecordedMeta = { dependencies, capabilities, crossplaneConstraint };
  // A package's own annotations must not set xfam's state or pause the revision.
  const own = Object.entries(meta.annotations).filter(
    ([key]) => !key.startsWith(STATE_PREFIX) && key !== PAUSED && key !== XFAM_PAUSED,
  );
  return {
    labels: { ...meta.labels, [PACKAGE_LABEL]: packageName },
    annotations: stateAnnotations({
      ...Object.fromEntries(own),
      ...(meta.kind === 'Provider' &&
        state.crossplaneTraits.selectorName === 'package meta' && { [META_NAME]: meta.name }),
      [DIGEST]: digest,
      [PACKAGE_SIZE]: String(packageSize(content)),
      [RECORDED_META]: canonicalJson(recorded),
      ...(webhooks && { [WEBHOOKS]: webhooks }),
      ...(optionalKinds && { [OPTIONAL_KINDS]: optionalKinds }),
    }),
  };
}
