// Runs the package manager's cutover decision for each planned member, before anything is written.
import { MRDS } from '../../../apis/activation-policy.ts';
import { idOf } from '../../../apis/kubernetes.ts';
import { MANAGED_LABEL } from '../../../apis/metadata.ts';
import { keyOf, nameInKey } from '../../../apis/package.ts';
import type { Kube } from '../../client/kube/api.ts';
import { ifForbidden } from '../../client/kube/errors.ts';
import { countObjects } from '../../cluster/objects.ts';
import { changingCrds, preflight } from '../../cluster/preflight.ts';
import type { Finding } from '../../format/crd/findings.ts';
import { valueAt } from '../../format/manifests/document.ts';
import { readCrd } from '../../format/xpkg/content.ts';
import { decideCutover, type CutoverFacts, type CutoverVerdict } from '../../model/lifecycle/cutover.ts';
import { toSolverRelease } from '../../model/lifecycle/dependencies.ts';
import { decideWith } from '../../model/lifecycle/facts.ts';
import { buildPendingRevision } from '../../model/lifecycle/release-check.ts';
import { toInstallations } from '../../model/solver/installations.ts';
import { sourceAsCatalog } from '../../model/solver/resolution.ts';
import { resolveCluster } from '../../model/solver/resolve.ts';
import { sameJson } from '../../util/hash.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';
import type { PlannedMember } from './members.ts';
import type { Session } from './session.ts';
import type { MonolithState } from './survey.ts';

export interface MemberChecks {
  /** Reasons why a member could not be activated, other than the findings about CRDs. */
  readonly problems: string[];
  /**
   * Upgrade check findings for every existing CRD. Unused CRDs count too, as one rejected CRD blocks the whole member.
   */
  readonly findings: Finding[];
}

/** Checks whether each member could be activated once the monolith has stopped. */
export async function checkMembers(
  { kube, source }: Pick<Session, 'kube' | 'source'>,
  found: MonolithState,
  planned: readonly PlannedMember[],
): Promise<MemberChecks> {
  const providers = planned.map(({ provider }) => provider);
  const state = found.state.with(providers, found.state.revisionsOf(keyOf(found.monolith)).map(idOf));
  const members = new Map(
    planned.map((one) => [keyOf(one.provider), buildPendingRevision(one.provider, one.servicePackage.content, state)]),
  );
  const installations = toInstallations(state.packages, found.state, (pkg, running) => {
    const pending = members.get(keyOf(pkg));
    return pending ? toSolverRelease(pending) : running;
  });
  const { outcomes } = await resolveCluster(
    { installations, identities: state.identities, moveDependencies: false },
    sourceAsCatalog(source),
  );

  const checks: MemberChecks = { problems: await checkMrdNames(kube, found, planned), findings: [] };
  for (const [key, pending] of members) {
    const existing = changingCrds(pending, state, false).map(({ object }) => object);
    const check = (dryRun: boolean) => preflight(kube, pending.content, existing, { dryRun });
    const outcome = outcomes.get(key);
    const { problem, blocking } = await decideWith<CutoverFacts, CutoverVerdict>(
      {
        async findings() {
          // Dry runs need write permission. Without it, skip them so that a read-only user still gets a plan.
          const { findings } = (await check(true).catch(ifForbidden(undefined))) ?? (await check(false));
          checks.findings.push(...findings);
          return findings;
        },
        refusals: () => [],
        // The members are staged in order, so each finds its dependencies in place.
        dependencies: () => (outcome && 'message' in outcome ? outcome : { state: 'resolved', edges: [], skipped: [] }),
        rules: () => [],
        counts: (crds) => countObjects(kube, crds),
      },
      (facts) => decideCutover(pending, state, facts, new Date()),
    );
    if (problem && !blocking) checks.problems.push(`${nameInKey(key)}: ${problem.message}`);
  }
  return checks;
}

/**
 * Reports CRDs whose `spec.names` differ between a member and the monolith's ManagedResourceDefinition. That field is
 * immutable, so Crossplane 2 would stage the member, and fail to activate it only after the monolith has stopped.
 */
async function checkMrdNames(
  kube: Kube,
  { state, monolith }: MonolithState,
  planned: readonly PlannedMember[],
): Promise<string[]> {
  if (state.managerOf(keyOf(monolith)) === 'xfam') return [];
  const inherited = planned.flatMap(({ servicePackage: { content } }) =>
    content.objects.filter(({ crd, name }) => crd && state.get(MRDS, name)).map((object) => ({ content, object })),
  );
  // Crossplane omits empty fields when it writes a definition.
  const declaredNames = (definition: unknown) =>
    Object.fromEntries(
      Object.entries(valueAt(definition, ['spec', 'names']) ?? {}).filter(([, value]) => String(value ?? '') !== ''),
    );
  const differing = await mapParallel(inherited, 4, async ({ content, object }) => {
    const mrd = await kube.objects(MRDS).get(object.name);
    return !mrd || sameJson(declaredNames(mrd), declaredNames(await readCrd(content, object))) ? [] : [object.name];
  });
  if (differing.flat().length === 0) return [];
  return [
    `The family changes spec.names (such as the categories or short names) of ${listOf(differing.flat(), 3)}, which Crossplane cannot change on a ManagedResourceDefinition. Choose a version of the family with the same names, or label ${monolith.metadata.name} ${MANAGED_LABEL}=true so that xfam manages it.`,
  ];
}
