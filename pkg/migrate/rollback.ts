// The steps from any point of a migration back to the monolith.
import type { Migration } from '../../apis/migration.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import { census } from '../cluster/objects.ts';
import { preflight } from '../cluster/preflight.ts';
import { look, providerKey } from '../cluster/scene.ts';
import { refuse } from '../util/refusal.ts';
import { activate } from './forward.ts';
import { removalGaps, stagingGaps, type Taker } from './gaps.ts';
import { layersOf, memberName, monolithName, type Journal } from './journal.ts';
import { reattach, removeWebhooks, retire, stage, switchOff, switchOn } from './moves.ts';
import { describeNeed, needsOfObjects } from './needs.ts';
import { outageBegins, outageEnds } from './outage.ts';
import { settle, step, type Session, type Step } from './session.ts';

export const NO_WAY_BACK = 'The monolith cannot take its CRDs back, so the family keeps running';

/** The reverse upgrade check: why the monolith could not take over from the activated family. */
export async function reverseProblems(session: Session, migration: Migration): Promise<string[]> {
  if (!migration.activated) return [];
  const { spec } = PROVIDERS.parse(migration.monolith.provider);
  const pullSecrets = spec.packagePullSecrets?.map(({ name }) => name);
  const content = await session.source.load(spec.package, { digest: migration.monolith.digest, pullSecrets });
  const scene = await look(session);
  const theirs = migration.members.flatMap((member) => scene.crdsOf(providerKey(memberName(member))));
  const names = new Set(theirs.map(({ metadata }) => metadata.name));
  const shared = content.objects.filter(({ crd, name }) => crd && names.has(name));
  const { findings } = await preflight(session.kube, content, shared, { dryRun: true, rollback: true });

  for (const { name } of shared) names.delete(name);
  const newKinds = needsOfObjects([...names], await census(session.kube, names));
  return [
    ...findings.filter(({ severity }) => severity !== 'warning').map(({ message }) => message),
    ...newKinds.map((need) => `${describeNeed(need)} is not in the monolith.`),
  ];
}

export function rollbackSteps(migration: Migration): Step[] {
  const monolith = monolithName(migration);
  return [
    step('restore-monolith', `Verify that ${monolith} owns its CRDs`, restoreMonolith),
    ...(migration.activated ? [step('deactivate-family', 'Deactivate the family', deactivateFamily)] : []),
    step('activate-monolith', `Activate ${monolith}`, activateMonolith),
    step('delete-family', 'Delete the family', deleteFamily),
    step('restore-settings', 'Restore the settings', restoreSettings),
  ];
}

function monolithAsTaker({ monolith, members }: Migration): Taker {
  return {
    ...monolith,
    inherits: members.flatMap(({ inherits }) => inherits).filter((name) => !monolith.dropped.includes(name)),
  };
}

/** One that has been finalized is staged anew, once it is quite gone. */
function restoreMonolith(session: Session, { migration }: Journal): Promise<void> {
  const [name, taker] = [monolithName(migration), monolithAsTaker(migration)];
  return settle(session, async (scene) => {
    if (scene.packageOf(providerKey(name))) return stagingGaps(scene, taker);
    const gaps = removalGaps(scene, name);
    return gaps.length > 0 ? gaps : stage(session.kube, scene, [taker]);
  });
}

async function deactivateFamily(session: Session, journal: Journal): Promise<void> {
  const { migration } = journal;
  await outageBegins(journal);
  for (const members of layersOf(migration).reverse()) {
    await settle(session, async (scene) => {
      const gaps = [];
      for (const name of members.map(memberName)) {
        const left = await switchOff(session.kube, scene, name);
        if (left.length === 0) await removeWebhooks(session.kube, scene, name);
        gaps.push(...left);
      }
      return gaps;
    });
  }
  // An activation that was still under way may have moved a storage version since the first check.
  const problems = await reverseProblems(session, migration);
  if (problems.length === 0) return;
  await activate(session, journal);
  await journal.note({ rollingBack: undefined, done: ['backup'] });
  refuse(NO_WAY_BACK, problems);
}

async function activateMonolith(session: Session, journal: Journal): Promise<void> {
  const { migration } = journal;
  const policy = migration.monolith.provider.spec.revisionActivationPolicy ?? 'Automatic';
  await settle(session, (scene) => switchOn(session.kube, scene, monolithAsTaker(migration), policy));
  await outageEnds(journal, { healthyAt: undefined });
}

/** Dependents go first, and wholly: a dependency that went before them would be installed again. */
async function deleteFamily(session: Session, { migration }: Journal): Promise<void> {
  for (const members of layersOf(migration).reverse()) {
    const names = members.filter(({ adopted }) => !adopted).map(memberName);
    await settle(session, async (scene) => {
      const gaps = [];
      for (const name of names) gaps.push(...(await retire(session.kube, scene, name)), ...removalGaps(scene, name));
      return gaps;
    });
  }
}

async function restoreSettings(session: Session, { migration }: Journal): Promise<void> {
  for (const dependent of migration.dependents) {
    await settle(session, (scene) => reattach(session.kube, scene, dependent).then(() => []));
  }
  if (migration.runtimeConfig)
    await session.kube.metadata(RUNTIME_CONFIGS).delete(migration.runtimeConfig.metadata.name);
}
