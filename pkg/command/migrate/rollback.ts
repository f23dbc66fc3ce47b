// The steps from any point of a migration back to the monolith.
import type { Migration } from '../../../apis/migration.ts';
import { providerKey, PROVIDERS } from '../../../apis/package.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { countObjects } from '../../cluster/objects.ts';
import { preflight } from '../../cluster/preflight.ts';
import { readClusterState } from '../../cluster/read.ts';
import { refuse } from '../../util/refusal.ts';
import { deleteProvider, reattach, removeWebhooks, stage, switchOff, switchOn } from './actions.ts';
import { dependentsOfFamily, type Successor, unmetForRemoval, unmetForStaging } from './conditions.ts';
import { activate } from './forward.ts';
import { layersOf, memberName, monolithName, type Journal } from '../../cluster/migration-journal.ts';
import { describeNeed, needsOfObjects } from '../../model/usage/needs.ts';
import { outageBegins, outageEnds } from './outage.ts';
import { type MigrationStep, pollUntil, type Session, step, type StepSession } from './session.ts';
import { restorePolicies } from './trim.ts';

export const NO_WAY_BACK = 'The monolith cannot take its CRDs back, so the family keeps running';

/** The reverse upgrade check: why the monolith could not take over from the activated family. */
export async function reverseProblems(session: Session, migration: Migration): Promise<string[]> {
  if (!migration.activated) return [];
  const { spec } = PROVIDERS.parse(migration.monolith.provider);
  const pullSecrets = spec.packagePullSecrets?.map(({ name }) => name);
  const content = await session.source.load(spec.package, { digest: migration.monolith.digest, pullSecrets });
  const state = await readClusterState(session);
  const theirs = migration.members.flatMap((member) => state.crdsOf(providerKey(memberName(member))));
  const names = new Set(theirs.map(({ metadata }) => metadata.name));
  const shared = content.objects.filter(({ crd, name }) => crd && names.has(name));
  const { findings } = await preflight(session.kube, content, shared, { dryRun: true, rollback: true });

  for (const { name } of shared) names.delete(name);
  const newKinds = needsOfObjects([...names], await countObjects(session.kube, names));
  return [
    ...findings.filter(({ severity }) => severity !== 'warning').map(({ message }) => message),
    ...newKinds.map((need) => `${describeNeed(need)} is not in the monolith.`),
    ...dependentsOfFamily(state, migration),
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

function monolithAsSuccessor({ monolith, members }: Migration): Successor {
  return {
    ...monolith,
    inherits: members.flatMap(({ inherits }) => inherits).filter((name) => !monolith.dropped.includes(name)),
  };
}

/** One that has been finalized is staged anew, once it is quite gone. */
function restoreMonolith(session: StepSession, { migration }: Journal): Promise<void> {
  const [name, successor] = [monolithName(migration), monolithAsSuccessor(migration)];
  return pollUntil(session, async (state) => {
    if (state.packageOf(providerKey(name))) return unmetForStaging(state, successor);
    const unmet = unmetForRemoval(state, name);
    return unmet.length > 0 ? unmet : stage(session.kube, state, [successor]);
  });
}

async function deactivateFamily(session: StepSession, journal: Journal): Promise<void> {
  const { migration } = journal;
  await outageBegins(journal);
  for (const members of layersOf(migration).reverse()) {
    await pollUntil(session, async (state) => {
      const unmet = [];
      for (const name of members.map(memberName)) {
        const left = await switchOff(session.kube, state, name);
        if (left.length === 0) await removeWebhooks(session.kube, state, name);
        unmet.push(...left);
      }
      return unmet;
    });
  }
  // An activation that was still under way may have moved a storage version since the first check.
  const problems = await reverseProblems(session, migration);
  if (problems.length === 0) return;
  await activate(session, journal);
  await journal.note({ rollingBack: undefined, done: ['backup'] });
  refuse(NO_WAY_BACK, problems);
}

async function activateMonolith(session: StepSession, journal: Journal): Promise<void> {
  const { migration } = journal;
  const policy = migration.monolith.provider.spec.revisionActivationPolicy ?? 'Automatic';
  await pollUntil(session, (state) => switchOn(session.kube, state, monolithAsSuccessor(migration), policy));
  await outageEnds(journal, { healthyAt: undefined });
}

/** Dependents go first, and wholly: a dependency that went before them would be installed again. */
async function deleteFamily(session: StepSession, { migration }: Journal): Promise<void> {
  for (const members of layersOf(migration).reverse()) {
    const names = members.filter(({ adopted }) => !adopted).map(memberName);
    await pollUntil(session, async (state) => {
      const unmet = [];
      for (const name of names)
        unmet.push(...(await deleteProvider(session.kube, state, name)), ...unmetForRemoval(state, name));
      return unmet;
    });
  }
}

async function restoreSettings(session: StepSession, { migration }: Journal): Promise<void> {
  for (const dependent of migration.dependents) {
    await pollUntil(session, (state) => reattach(session.kube, state, dependent).then(() => []));
  }
  await session.assertInCharge();
  if (migration.trim) await restorePolicies(session.kube, await readClusterState(session), migration.trim);
  if (migration.runtimeConfig)
    await session.kube.metadata(RUNTIME_CONFIGS).delete(migration.runtimeConfig.metadata.name);
}
