// Fetches one package and runs the upgrade check on it. Dependencies and other packages' CRDs are considered later.
import pLimit from 'p-limit';
import { isCrdOrXrd } from '../../../apis/installed.ts';
import { isPaused, labelOf, MEMBER_LABEL } from '../../../apis/metadata.ts';
import { isManual, keyOf, pullSecretNames, type Package } from '../../../apis/package.ts';
import { isActive, type Revision } from '../../../apis/revision.ts';
import { judgeRelease } from '../../cluster/release-facts.ts';
import { loadProblem } from '../../cluster/source.ts';
import { requestedObjects } from '../../format/crd/selection.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import { activationGlobs, lastTrimTime } from '../../model/lifecycle/activation.ts';
import { pauseOf } from '../../model/lifecycle/cutover.ts';
import { wantedObjects } from '../../model/lifecycle/objects.ts';
import {
  contentProblem,
  buildPendingRevision,
  rolledBackProblem,
  versionProblem,
} from '../../model/lifecycle/release-check.ts';
import { knownDigest } from '../../model/lifecycle/revisions.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { canonicalJson, sameJson } from '../../util/hash.ts';
import type { PlanContext } from './context.ts';
import { checkUpgradeAsCrossplane, crossplaneActivatesRegardless } from './crossplane.ts';
import { desiredRevision, activatesNewRevision, type PackagePlan } from './package-plan.ts';

export type PlanPackage = (pkg: Package) => Promise<PackagePlan>;

/** Downloads overlap, while parsing and checking share the one thread. */
const CONCURRENCY = 8;

/**
 * Returns a function that plans one package. It caches its results, and limits how many packages are planned at once.
 */
export function packagePlanner(context: PlanContext): PlanPackage {
  const limit = pLimit(CONCURRENCY);
  const known = new Map<string, Promise<PackagePlan>>();
  return (pkg) => {
    const id = canonicalJson([keyOf(pkg), pkg.spec, pkg.metadata.annotations, labelOf(pkg, MEMBER_LABEL)]);
    const plan = known.get(id) ?? limit(() => planPackage(pkg, withFamilyMemberInState(pkg, context)));
    known.set(id, plan);
    return plan;
  };
}

/**
 * Adds a Provider that a family is about to create or adopt to the state, so that the family's list of kinds applies.
 */
function withFamilyMemberInState(pkg: Package, context: PlanContext): PlanContext {
  const isKnown = labelOf(pkg, MEMBER_LABEL) === labelOf(context.state.packageOf(keyOf(pkg)), MEMBER_LABEL);
  return isKnown ? context : { ...context, state: context.state.with([pkg]) };
}

/** A package that does not change is not fetched, so a plan's cost follows the change and not the cluster. */
async function planPackage(pkg: Package, context: PlanContext): Promise<PackagePlan> {
  const key = keyOf(pkg);
  const committed = context.state.committedRevision(key);
  const action = committed?.spec.image === pkg.spec.package ? 'stay' : isManual(pkg) ? 'stage' : 'switch';
  const unread: PackagePlan = { key, pkg, committed, action, crds: [], unrequested: [] };
  if (action === 'stay' && (isPaused(pkg) || !needsRefetch(pkg, context))) return unread;

  const plan = await fetchAndCheck(unread, context);
  const paused = pauseOf(pkg, plan.action === 'stay' ? committed : undefined);
  return paused ? { ...plan, problem: paused, withheld: true } : plan;
}

/** Completes a plan with the package's content, the CRDs to install and the result of the upgrade check. */
async function fetchAndCheck(
  unread: PackagePlan,
  { kube, state, source, serverDryRun, change }: PlanContext,
): Promise<PackagePlan> {
  const { key, pkg, committed } = unread;
  const digest = knownDigest(pkg, state.revisionsOf(key));
  const content = await source.load(pkg.spec.package, { pullSecrets: pullSecretNames(pkg), digest }).catch(loadProblem);
  if ('reason' in content) return { ...unread, problem: content };
  const flaw = contentProblem(pkg, content);
  if (flaw) return { ...unread, problem: flaw };

  const pending = buildPendingRevision(pkg, content, state);
  const { revision } = pending;
  const action =
    revision.metadata.name === committed?.metadata.name
      ? 'stay'
      : isManual(pkg) && !isActive(revision)
        ? 'stage'
        : 'switch';
  const crds = wantedObjects(key, content, state).flatMap(({ object }) => (isCrdOrXrd(object) ? [object] : []));
  const requested = new Set(requestedObjects(content, activationGlobs(key, state)));
  const unrequested = crds.filter((crd) => !requested.has(crd)).map(({ name }) => name);
  const plan: PackagePlan = { ...unread, action, pending, crds, unrequested };
  if (action === 'stay') return plan;

  const check = await judgeRelease(kube, pending, state, { ...change, dryRun: serverDryRun });
  const { facts, problem, risk } =
    state.managerOf(key) === 'crossplane'
      ? checkUpgradeAsCrossplane(pending, check, state)
      : { ...check, risk: undefined };
  if (action !== 'stage') return { ...plan, check, facts, problem, risk };
  const obstacle = rolledBackProblem(revision) ?? versionProblem(pending, state);
  return { ...plan, check, problem: obstacle, risk: obstacle ? undefined : (risk ?? problem) };
}

/**
 * Whether an unchanged spec.package may give another image or other CRDs, through its pull policy or changed settings.
 */
function needsRefetch(pkg: Package, { before, state }: PlanContext): boolean {
  const inputsIn = (cluster: ClusterState) => {
    const { image, verification } = settingsFor(pkg.spec.package, cluster.imageConfigs);
    return {
      image,
      verification,
      globs: activationGlobs(keyOf(pkg), cluster)?.sort(),
      trim: lastTrimTime(cluster),
    };
  };
  return pkg.spec.packagePullPolicy === 'Always' || !sameJson(inputsIn(before), inputsIn(state));
}

/** The revision that runs once the plan is applied. Undefined if Crossplane stops the old one and the new one fails. */
export function runningRevisionAfter(plan: PackagePlan, state: ClusterState): Revision | undefined {
  const { action, committed, pkg } = plan;
  if (action === 'stay') return pauseOf(pkg, committed) ? committed : desiredRevision(plan);
  if (activatesNewRevision(plan)) return desiredRevision(plan);
  return crossplaneActivatesRegardless(plan, state) ? undefined : committed;
}
