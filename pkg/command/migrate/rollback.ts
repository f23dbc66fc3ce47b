// The steps from any point of a migration back to the monolith.
import type { Migration } from '../../../apis/migration.ts';
import { providerKey, PROVIDERS } from '../../../apis/package.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { membersByLayer, memberName, monolithName } from '../../cluster/migration-journal.ts';
import { countObjects } from '../../cluster/objects.ts';
import { preflight } from '../../cluster/preflight.ts';
import { readClusterState } from '../../cluster/read.ts';
import { describeNeed, kindsWithObjects } from '../../model/usage/needs.ts';
import { refuse } from '../../util/refusal.ts';
import {
  deleteInactiveProvider,
  restoreDependencyResolution,
  stageProviders,
  deactivateProvider,
  activateProvider,
} from './actions.ts';
import { checkNothingDependsOnFamily, type ReceivingProvider, checkDeleted, checkStaged } from './checks.ts';
import { activateFamily } from './forward.ts';
import { prepareToReplacePods } from './runtimes.ts';
import {
  orRefuse,
  forEach,
  type MigrationView,
  recordOutageStart,
  recordOutageEnd,
  type MigrationStep,
  pollUntil,
  type Session,
  step,
  type StepSession,
} from './session.ts';
import { withCrossplaneRegistry } from './survey.ts';
import { restorePolicies } from './trim.ts';

export const ROLLBACK_REFUSED = 'The monolith cannot take its CRDs back, so the family keeps running';

/** Runs the upgrade check in reverse, and lists why the monolith could not take over from the activated family. */
export async function checkRollback(session: Session, migration: Migration): Promise<string[]> {
  if (!migration.activated) return [];
  const { spec } = PROVIDERS.parse(migration.monolith.provider);
  const pullSecrets = spec.packagePullSecrets?.map(({ name }) => name);
  const state = await readClusterState(session);
  const { image = withCrossplaneRegistry(spec.package, state), digest } = migration.monolith;
  const content = await session.source.load(image, { digest, pullSecrets });
  const familyCrds = migration.members.flatMap((member) => state.crdsOf(providerKey(memberName(member))));
  const names = new Set(familyCrds.map(({ metadata }) => metadata.name));
  const shared = content.objects.filter(({ crd, name }) => crd && names.has(name));
  const { findings } = await preflight(session.kube, content, shared, { dryRun: true, rollback: true });

  for (const { name } of shared) names.delete(name);
  const newKinds = kindsWithObjects([...names], await countObjects(session.kube, names));
  return [
    ...findings.filter(({ severity }) => severity !== 'warning').map(({ message }) => message),
    ...newKinds.map((need) => `${describeNeed(need)} is not in the monolith.`),
    ...checkNothingDependsOnFamily(state, migration),
  ];
}

export function rollbackSteps(migration: Migration): MigrationStep[] {
  const monolith = monolithName(migration);
  return [
    step('restore-monolith', `Verify that ${monolith} owns its CRDs`, restoreMonolith),
    ...(migration.activated ? [step('deactivate-family', 'Deactivate the family', deactivateFamily)] : []),
    step('activate-monolith', `Activate ${monolith}`, activateMonolith),
    step('delete-family', 'Delete the family', deleteFamily),
    step('restore-settings', 'Restore the settings', restoreSettings),
  ];
}

/** Describes the monolith as the Provider that takes the members' CRDs back. */
function monolithAsReceiver({ monolith, members }: Migration): ReceivingProvider {
  return {
    ...monolith,
    inherits: members.flatMap(({ inherits }) => inherits).filter((name) => !monolith.dropped.includes(name)),
  };
}

/** Waits until the monolith co-owns its CRDs. A deleted monolith is created again, staged, once it is fully gone. */
function restoreMonolith(session: StepSession): Promise<void> {
  return pollUntil(session, async (view) => {
    const [name, receiver] = [monolithName(view.migration), monolithAsReceiver(view.migration)];
    if (view.state.packageOf(providerKey(name))) return checkStaged(view.state, receiver);
    const unmet = checkDeleted(view.state, name);
    return unmet.length > 0 ? unmet : stageProviders(view, [receiver]);
  });
}

/** Stops the members, dependents first. If the monolith then cannot take over, starts them again and throws. */
async function deactivateFamily(session: StepSession): Promise<void> {
  const { journal } = session;
  const heading = 'The family keeps running, because the monolith failed its start check';
  const monolithStarts = orRefuse(heading, (view) => prepareToReplacePods(view, 'rollback'));
  await pollUntil(session, monolithStarts);
  await recordOutageStart(journal);
  for (const members of membersByLayer(journal.migration).reverse()) {
    await pollUntil(session, forEach(members.map(memberName), deactivateProvider));
  }
  // An activation that was still under way may have moved a storage version since the first check.
  const problems = await checkRollback(session, journal.migration);
  if (problems.length === 0) return;
  await activateFamily(session);
  await journal.note({ rollingBack: undefined, done: ['backup'] });
  refuse(ROLLBACK_REFUSED, problems);
}

/** Restores the monolith's original activation policy and waits until it runs. */
async function activateMonolith(session: StepSession): Promise<void> {
  const { migration } = session.journal;
  const policy = migration.monolith.provider.spec.revisionActivationPolicy ?? 'Automatic';
  await pollUntil(session, (view) => activateProvider(view, monolithAsReceiver(migration), policy));
  await recordOutageEnd(session.journal, { healthyAt: undefined });
}

/**
 * Deletes the members that the migration created. Each layer is gone before its dependencies are deleted, or the
 * package manager would install those again.
 */
async function deleteFamily(session: StepSession): Promise<void> {
  const deleteMember = async (view: MigrationView, name: string) => [
    ...(await deleteInactiveProvider(view, view.state, name)),
    ...checkDeleted(view.state, name),
  ];
  for (const members of membersByLayer(session.journal.migration).reverse()) {
    await pollUntil(session, forEach(members.filter(({ adopted }) => !adopted).map(memberName), deleteMember));
  }
}

/** Restores the dependents' settings and the activation policies, and deletes the members' runtime config. */
async function restoreSettings(session: StepSession): Promise<void> {
  const { dependents, trim, runtimeConfig } = session.journal.migration;
  for (const dependent of dependents) {
    await pollUntil(session, (view) => restoreDependencyResolution(view, dependent).then(() => []));
  }
  await session.journal.assertUnchanged();
  if (trim) await restorePolicies(session.kube, await readClusterState(session), trim);
  if (runtimeConfig) await session.kube.metadata(RUNTIME_CONFIGS).delete(runtimeConfig.metadata.name);
}
