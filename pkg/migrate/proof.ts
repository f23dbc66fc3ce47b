// Puts a family through the checks that the package manager will make, before anything is written.
import type { Provider } from '../../apis/package.ts';
import { keyOf, PROVIDERS } from '../../apis/package.ts';
import { catalogOf } from '../cluster/catalog.ts';
import { preflight } from '../cluster/preflight.ts';
import { isProtected } from '../cluster/scene.ts';
import type { Finding } from '../crd/findings.ts';
import { hasStatus } from '../kube/errors.ts';
import { versionProblem } from '../lifecycle/admission.ts';
import { installationsOf } from '../solver/installations.ts';
import { resolveCluster } from '../solver/resolve.ts';
import { memberName } from './journal.ts';
import type { Recruit } from './members.ts';
import type { Session } from './session.ts';
import type { Survey } from './survey.ts';

export function providerOf({ member }: Recruit): Provider {
  return PROVIDERS.parse(member.provider);
}

/** The upgrade check of every CRD that exists. Unused ones count too: one refusal stops a whole member. */
export async function upgradeFindings(
  { kube }: Session,
  { scene }: Survey,
  recruits: readonly Recruit[],
): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const {
    heir: { content },
  } of recruits) {
    const existing = content.objects.filter(({ crd, name }) => crd && scene.crd(name));
    const checked = await preflight(kube, content, existing, { dryRun: true }).catch((error: unknown) => {
      // Someone who may only read can still see the plan.
      if (hasStatus(error, 403)) return preflight(kube, content, existing, { dryRun: false });
      throw error;
    });
    findings.push(...checked.findings);
  }
  return findings;
}

export async function dependencyProblems(
  { source }: Session,
  found: Survey,
  recruits: readonly Recruit[],
): Promise<string[]> {
  const { scene, identities } = found;
  const members = new Map(recruits.map((one) => [keyOf(providerOf(one)), one]));
  const packages = [...scene.packages.filter((pkg) => !members.has(keyOf(pkg))), ...recruits.map(providerOf)];
  const installations = installationsOf(packages, scene.revisions, scene.lock, (pkg, running) => {
    const heir = members.get(keyOf(pkg))?.heir;
    return heir
      ? { reference: heir.reference, digest: heir.content.digest, dependencies: heir.content.meta.dependencies }
      : running;
  });
  const { outcomes } = await resolveCluster({ installations, identities, moveDependencies: false }, catalogOf(source));
  return [...members].flatMap(([key, { member }]) => {
    const outcome = outcomes.get(key);
    return outcome && 'message' in outcome ? [`${memberName(member)}: ${outcome.message}`] : [];
  });
}

/** Crossplane's own version is not known here. It refuses while a member is staged, which is early enough. */
export function versionProblems({ monolith }: Survey, recruits: readonly Recruit[]): string[] {
  return (isProtected(monolith) ? recruits : []).flatMap((one) => {
    const problem = versionProblem(
      one.heir.content.meta.crossplaneConstraint,
      providerOf(one).spec.ignoreCrossplaneConstraints,
    );
    return problem ? [`${memberName(one.member)}: ${problem.message}`] : [];
  });
}
