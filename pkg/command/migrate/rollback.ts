// The steps that undo a migration, from any point: the monolith (the original single Provider) takes its CRDs back from
// the family (the member Providers that replace the monolith).
import type { Migration } from '../../../apis/migration.ts';
import { providerKey, PROVIDERS } from '../../../apis/package.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { membersByLayer, memberName, monolithName } from '../../cluster/migration-journal.ts';
import { countObjects } from '../../cluster/objects.ts';
import { preflight } from '../../cluster/preflight.ts';
import { readClusterState } from '../../cluster/read.ts';
import { describeNeed, kindsWithObjects } from '../../model/usage/needs.ts';
import { refuse } from '../../util/errors.ts';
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
import { restorePolicies } from './trim.ts';

export const ROLLBACK_REFUSED = 'The monolith cannot take its CRDs back, so the family keeps running';

/**
 * Lists why the monolith cannot take the family's CRDs back: failures of the upgrade preflight run in reverse, objects
 * of kinds that the monolith lacks, and packages that depend on the family. Empty if the family was never activated.
 */
export async function checkRollback(session: Session, migration: Migration): Promise<string[]> {
  if (!migration.activated) return [];
  const { spec } = PROVIDERS.parse(migration.monolith.provider);
  const pullSecrets = spec.packagePullSecrets?.map(({ name }) => name);
  const state = await readClusterState(session);
  const { image = state.withRegistry(spec.package), digest } = migration.monolith;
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

/** Returns the rollback's steps in order. `deactivate-family` is included only if the family was activated. */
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

/**
 * Describes the monolith as the Provider that receives the members' CRDs, except those that the monolith had dropped.
 */
function monolithAsReceiver({ monolith, members }: Migration): ReceivingProvider {
  return {
    ...monolith,
    inherits: members.flatMap(({ inherits }) => inherits).filter((name) => !monolith.dropped.includes(name)),
  };
}

/**
 * Waits until the monolith co-owns its CRDs. If the monolith's Provider was deleted, waits for the deletion to finish
 * and creates the Provider again with `revisionActivationPolicy: Manual`, so that no pod starts.
 */
function restoreMonolith(session: StepSession): Promise<void> {
  return pollUntil(session, async (view) => {
    const [name, receiver] = [monolithName(view.migration), monolithAsReceiver(view.migration)];
    if (view.state.packageOf(providerKey(name))) return checkStaged(view.state, receiver);
    const unmet = checkDeleted(view.state, name);
    return unmet.length > 0 ? unmet : stageProviders(view, [receiver]);
  });
}

/**
 * Runs the monolith's start check, and throws with the family still running if the check fails. Otherwise records the
 * start of the outage in the journal, and deactivates the member Providers, dependents first, which stops their pods.
 * If `checkRollback` then finds a problem, activates the members again, cancels the rollback in the journal and throws.
 */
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

/**
 * Restores the monolith's original `spec.revisionActivationPolicy`, waits until the monolith runs, and records the end
 * of the outage in the journal.
 */
async function activateMonolith(session: StepSession): Promise<void> {
  const { migration } = session.journal;
  const policy = migration.monolith.provider.spec.revisionActivationPolicy ?? 'Automatic';
  await pollUntil(session, (view) => activateProvider(view, monolithAsReceiver(migration), policy));
  await recordOutageEnd(session.journal, { healthyAt: undefined });
}

/**
 * Deletes the member Providers that the migration created, and keeps adopted members. Waits until dependents are gone
 * before deleting their dependencies, as the package manager would otherwise install the dependencies again.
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

/**
 * Restores dependency resolution on the monolith's dependents and the activation policies that the migration trimmed,
 * and deletes the DeploymentRuntimeConfig that the migration created for the members.
 */
async function restoreSettings(session: StepSession): Promise<void> {
  const { dependents, trim, runtimeConfig } = session.journal.migration;
  for (const dependent of dependents) {
    await pollUntil(session, (view) => restoreDependencyResolution(view, dependent).then(() => []));
  }
  await session.journal.assertUnchanged();
  if (trim) await restorePolicies(session.kube, await readClusterState(session), trim);
  if (runtimeConfig) await session.kube.metadata(RUNTIME_CONFIGS).delete(runtimeConfig.metadata.name);
}
