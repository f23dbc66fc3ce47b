// Fetches one package and checks it as its controller would, before anything is known of its neighbours.
import pLimit from 'p-limit';
import { ACTIVATION_POLICIES, MRDS, type ActivationPolicy } from '../../apis/activation-policy.ts';
import { ADMITTED, annotationOf, DIGEST, isPaused, PAUSED, ROLLED_BACK } from '../../apis/marks.ts';
import { keyOf, type Package } from '../../apis/package.ts';
import type { Problem } from '../../apis/reasons.ts';
import { isActive, servingRevision, type Revision } from '../../apis/revision.ts';
import { preflight, type Preflight } from '../cluster/preflight.ts';
import { isUpToDate } from '../crd/applied.ts';
import { holdsObjects } from '../crd/ownership.ts';
import { requestedObjects, selectObjects } from '../crd/selection.ts';
import { blockingFindings, holdProblem, packageProblem, versionProblem } from '../lifecycle/admission.ts';
import { isManual, knownRevision, newRevision, revisionOfDigest } from '../lifecycle/revisions.ts';
import { messageOf } from '../util/errors.ts';
import { canonicalJson, sameJson } from '../util/hash.ts';
import type { PackageContent, PackagedObject } from '../xpkg/content.ts';
import { settingsFor } from '../xpkg/image-configs.ts';
import { XRDS } from './cluster.ts';
import { ofKind } from './kinds.ts';
import { isCrossplane, type Scene } from './scene.ts';

/** Where one package is, and where it is headed. */
export interface Course {
  readonly key: string;
  readonly pkg: Package;
  readonly serving?: Revision;
  /** `stay`: the serving revision is the one that it wants. `switch`: another is to take over. */
  readonly heading: 'stay' | 'switch' | 'stage';
  /** Absent when it could not be fetched, or need not be. */
  readonly content?: PackageContent;
  /** The revision of `content`, if there is one already. */
  readonly revision?: Revision;
  /** The CRDs that `content` is to have installed. An XRD stands for the CRD that it leads to. */
  readonly crds: readonly PackagedObject[];
  /** Those among `crds` that stay only because they exist. */
  readonly unrequested: readonly string[];
  readonly check?: Preflight;
  /** What keeps it from getting there. */
  readonly problem?: Problem;
  /** What xfam would hold it for, where Crossplane goes on. */
  readonly risk?: Problem;
  /** Its family does not write it, so the package manager never sees the change. */
  readonly withheld?: boolean;
}

export type Examine = (pkg: Package) => Promise<Course>;

/** Downloads overlap, while parsing and checking take the one thread in turns. */
const SIDE_BY_SIDE = 8;

/** Looks at each package once, a few side by side. */
export function examiner(scene: Scene): Examine {
  const limit = pLimit(SIDE_BY_SIDE);
  const known = new Map<string, Promise<Course>>();
  return (pkg) => {
    const id = canonicalJson([keyOf(pkg), pkg.spec, pkg.metadata.annotations]);
    const course = known.get(id) ?? limit(courseOf, pkg, scene);
    known.set(id, course);
    return course;
  };
}

export function pullSecretsOf({ spec }: Package): string[] {
  return spec.packagePullSecrets?.map(({ name }) => name) ?? [];
}

/** A package that stays as it is costs no request, so a plan's cost follows the change and not the cluster. */
async function courseOf(pkg: Package, scene: Scene): Promise<Course> {
  const key = keyOf(pkg);
  const revisions = scene.cluster.revisionsOf(key);
  const serving = servingRevision(revisions);
  const heading = serving?.spec.image === pkg.spec.package ? 'stay' : isManual(pkg) ? 'stage' : 'switch';
  const course: Course = { key, pkg, serving, heading, crds: [], unrequested: [] };
  const stop = (reason: Problem['reason'], message: string) => ({ ...course, problem: { reason, message } });
  if (heading === 'stay' && (isPaused(pkg) || !needsAnotherLook(pkg, scene))) return course;
  if (isPaused(pkg) || isPaused(serving)) return stop('Paused', `it has the annotation ${PAUSED}.`);

  const reference = pkg.spec.package;
  const digest =
    pkg.spec.packagePullPolicy === 'Always' ? undefined : annotationOf(knownRevision(pkg, revisions), DIGEST);
  const content = await scene.source.load(reference, { pullSecrets: pullSecretsOf(pkg), digest }).catch(messageOf);
  if (typeof content === 'string') return stop('PackageUnavailable', content);
  const flaw = packageProblem(pkg.kind, content);
  if (flaw) return stop('PackageUnavailable', `${reference} cannot be installed: ${flaw}`);

  const revision = revisionOfDigest(pkg, revisions, content.digest);
  const staged = isManual(pkg) && !(revision && isActive(revision));
  const bearing = revision && revision === serving ? 'stay' : staged ? 'stage' : 'switch';
  const fetched: Course = { ...course, heading: bearing, content, revision, ...selection(content, scene) };
  return bearing === 'stay' ? fetched : admission(fetched, content, scene);
}

/** Whether the files change which of the package's kinds are wanted, or which image its reference stands for. */
function needsAnotherLook(pkg: Package, { cluster, objects }: Scene): boolean {
  const { imageConfigs, activationPolicies } = cluster.snapshot;
  const globs = (policies: readonly ActivationPolicy[]) => policies.flatMap(({ spec }) => spec.activate).sort();
  const [before, after] = [imageConfigs, ofKind(objects.values(), 'ImageConfig')].map((configs) => {
    const { image, verification } = settingsFor(pkg.spec.package, configs);
    return { image, verification };
  });
  return (
    pkg.spec.packagePullPolicy === 'Always' ||
    !sameJson(before, after) ||
    !sameJson(globs(activationPolicies), globs(ofKind(objects.values(), 'ManagedResourceActivationPolicy')))
  );
}

function selection(content: PackageContent, scene: Scene): Pick<Course, 'crds' | 'unrequested'> {
  const { cluster, objects } = scene;
  const policies = ofKind(objects.values(), 'ManagedResourceActivationPolicy');
  // With no policy at all, xfam installs every kind of a safe-start provider, and Crossplane 2 none.
  if (policies.length === 0 && isCrossplane(scene) && cluster.serves(MRDS)) {
    policies.push({
      apiVersion: '',
      kind: 'ManagedResourceActivationPolicy',
      metadata: { name: ACTIVATION_POLICIES.kind },
      spec: { activate: [] },
    });
  }
  const leadsToCrd = (object: PackagedObject) =>
    holdsObjects(object) && (object.crd !== undefined || cluster.serves(XRDS));
  const crds = selectObjects(content, policies, (name) => cluster.crds.has(name)).filter(leadsToCrd);
  const requested = new Set(requestedObjects(content, policies));
  return { crds, unrequested: crds.filter((crd) => !requested.has(crd)).map(({ name }) => name) };
}

async function admission(course: Course, content: PackageContent, scene: Scene): Promise<Course> {
  const { pkg, revision } = course;
  const rolledBack = annotationOf(revision, ROLLED_BACK);
  if (rolledBack !== undefined) return { ...course, problem: { reason: 'RolledBack', message: rolledBack } };
  const problem = versionProblem(content.meta.crossplaneConstraint, pkg.spec.ignoreCrossplaneConstraints);
  if (problem) return { ...course, problem };

  const { kube, crds } = scene.cluster;
  const isOpen = (object: PackagedObject) =>
    crds.has(object.name) ? !isUpToDate(crds.get(object.name), object) : scene.serverDryRun;
  const options = { dryRun: scene.serverDryRun, rollback: annotationOf(revision, ADMITTED) !== undefined };
  const check = kube && (await preflight(kube, content, course.crds.filter(isOpen), options));
  const findings = check?.findings ?? [];
  // Crossplane knows none of the annotations that lift a hold.
  const blocking = isCrossplane(scene)
    ? findings.filter(({ severity }) => severity !== 'warning')
    : blockingFindings(pkg, content.digest, findings);
  const held = holdProblem(pkg, content.digest, blocking);
  const goesOn =
    course.heading === 'stage' || (isCrossplane(scene) && blocking.every(({ severity }) => severity === 'hold'));
  return goesOn ? { ...course, check, risk: held } : { ...course, check, problem: held };
}

/** Whether a new revision comes to serve. */
export function takesOver({ heading, problem }: Course): boolean {
  return heading === 'switch' && !problem;
}

/** The revision that spec.package stands for, with the package's settings. Undefined if that is not known. */
export function revisionFor({ pkg, content, revision, serving, heading }: Course): Revision | undefined {
  const present = heading === 'stay' ? serving : revision;
  if (!present) return content && newRevision(pkg, [], content, false);
  const { package: image, packagePullSecrets } = pkg.spec;
  return Object.assign({}, present, { spec: { ...present.spec, ...pkg.spec, image, packagePullSecrets } });
}

/** The revision that runs in the end. Crossplane stops the old one even for a successor that fails. */
export function servingAfter(course: Course, scene: Scene): Revision | undefined {
  const { heading, problem, serving, pkg } = course;
  if (heading === 'stay') return isPaused(pkg) || isPaused(serving) ? serving : revisionFor(course);
  if (heading === 'switch' && !problem) return revisionFor(course);
  return isTriedAnyway(course, scene) ? undefined : serving;
}

/** Whether Crossplane switches to it, whatever comes of that. */
export function isTriedAnyway({ content, withheld, problem }: Course, scene: Scene): boolean {
  return isCrossplane(scene) && !withheld && content !== undefined && problem?.reason !== 'PackageUnavailable';
}
