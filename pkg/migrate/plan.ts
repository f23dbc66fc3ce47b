// Works out a migration, and proves it, without a write.
import { annotationOf, DIGEST } from '../../apis/marks.ts';
import { MIGRATION_VERSION, type Migration } from '../../apis/migration.ts';
import { deploymentOf } from '../cluster/scene.ts';
import { describeFindings, type Finding } from '../crd/findings.ts';
import { selectObjects } from '../crd/selection.ts';
import { parseTemplate } from '../family/template.ts';
import { isControlledBy } from '../lifecycle/objects.ts';
import { newRevision } from '../lifecycle/revisions.ts';
import { accountName, replicasOf, runtimeSettings } from '../runtime/settings.ts';
import { UserError } from '../util/errors.ts';
import { refuse } from '../util/refusal.ts';
import { memberName } from './journal.ts';
import { recruit, unusedName, type Recruit } from './members.ts';
import { dependencyProblems, providerOf, upgradeFindings, versionProblems } from './proof.ts';
import { findHeirs, refuseHeirless } from './search.ts';
import type { Session } from './session.ts';
import { carryOver, type Carried } from './settings.ts';
import { serviceRows, type Summary } from './summary.ts';
import { survey, type Survey } from './survey.ts';

export interface Request {
  readonly monolith: string;
  readonly template: string;
  readonly keep: readonly string[];
  readonly mode: Migration['mode'];
}

export interface Plan {
  readonly migration: Migration;
  readonly summary: Summary;
  readonly found: Survey;
}

/** Rejects unless every used kind has an heir that passes. `earlier` is this migration, if it is under way. */
export async function planMigration(session: Session, request: Request, earlier?: Migration): Promise<Plan> {
  const template = parseTemplate(request.template);
  session.report(`Looking for the kinds of ${request.monolith} that are in use`);
  const found = await survey(session, request.monolith);
  const { scene, identities, monolith, kinds, needs } = found;
  const configNames = new Set(scene.runtimeConfigs.map(({ metadata }) => metadata.name));
  const configName = earlier?.runtimeConfig?.metadata.name ?? unusedName(`${request.monolith}-family`, configNames);
  const carried = carryOver(monolith, { ...scene, controllerConfig: found.controllerConfig }, configName);

  session.report('Reading the packages of the family');
  const keep = [...request.keep, ...(earlier?.members.flatMap(({ service }) => service ?? []) ?? [])];
  const installed = new Map(scene.packages.map(({ spec }) => [identities.of(spec.package), spec.package]));
  const hunt = {
    template,
    source: session.source,
    pullSecrets: carried.pullSecrets,
    identities,
    installed,
    kinds,
    keep,
  };
  const heirs = await findHeirs(needs, hunt);
  refuseHeirless(heirs, template);
  const { recruits, problems } = recruit(heirs.layers, found, carried, earlier?.members ?? []);
  if (recruits.length === 0) {
    throw new UserError(`No kind of ${request.monolith} is in use. Name the services that you want with --keep.`);
  }
  refuse('Nothing was changed. The family cannot be staged', [
    ...problems,
    ...versionProblems(found, recruits),
    ...(problems.length > 0 ? [] : await dependencyProblems(session, found, recruits)),
  ]);

  session.report('Checking their CRDs against the stored objects');
  const findings = await upgradeFindings(session, found, recruits);
  const blocking = findings.filter(({ severity }) => severity !== 'warning');
  refuse(
    'Nothing was changed. These CRDs fail the upgrade check',
    blocking.map(({ message }) => message),
  );

  const reasons = serviceRows(
    recruits.map(({ heir, member }) => ({ heir, name: memberName(member) })),
    needs,
    hunt.keep,
  );
  return {
    found,
    migration: recordOf(request, found, recruits, carried, earlier),
    summary: {
      monolith: request.monolith,
      members: reasons,
      unread: found.unread,
      ...consequences(found, recruits, carried, findings),
    },
  };
}

function recordOf(
  request: Request,
  found: Survey,
  recruits: readonly Recruit[],
  carried: Carried,
  earlier?: Migration,
): Migration {
  const { scene, monolith, revision } = found;
  const controls = found.crds.some((crd) => isControlledBy(crd, revision));
  const dropped = found.crds.filter((crd) => controls && !isControlledBy(crd, revision));
  const runs = earlier?.monolith.runs ?? deploymentOf(scene, revision) !== undefined;
  return {
    version: MIGRATION_VERSION,
    monolith: {
      provider: found.written,
      uid: monolith.metadata.uid ?? '',
      digest: annotationOf(revision, DIGEST),
      runs,
      dropped: dropped.map(({ metadata }) => metadata.name),
    },
    runtimeConfig: carried.runtimeConfig,
    dependents: [...found.dependents],
    // What was noted before the first write is what a rollback must restore.
    ...earlier,
    mode: request.mode,
    template: request.template,
    members: recruits.map(({ member }) => ({ ...member, runs: runs && member.runs })),
    done: [],
  };
}

function consequences(found: Survey, recruits: readonly Recruit[], carried: Carried, findings: readonly Finding[]) {
  const { scene } = found;
  const exists = (name: string) => scene.crd(name) !== undefined;
  const kept = new Set(recruits.flatMap(({ member }) => member.inherits));
  const dropped = found.crds.map(({ metadata }) => metadata.name).filter((name) => !kept.has(name));
  const added = recruits
    .flatMap(({ heir }) => selectObjects(heir.content, scene.activationPolicies, exists))
    .flatMap(({ crd }) => (crd && !exists(crd.name) ? [crd.name] : []));
  const before = scene.crds.length;
  const moved = findings.filter(({ code }) => code === 'Irreversible').map(({ crd }) => crd);
  const warnings = describeFindings(findings.filter(({ code }) => code !== 'Irreversible'));
  return {
    crds: { before, after: before - dropped.length + added.length, kept: kept.size, added, dropped: dropped.sort() },
    ...runtimes(found, recruits, carried),
    rollback: { possibleAfterActivation: moved.length === 0, storageMoves: [...new Set(moved)] },
    notes: [...carried.notes, ...stakeNotes(found), ...(warnings ? [warnings] : [])],
  };
}

function runtimes({ scene, revision }: Survey, recruits: readonly Recruit[], carried: Carried) {
  const configs = [...(carried.runtimeConfig ? [carried.runtimeConfig] : []), ...scene.runtimeConfigs];
  const sources = {
    imageConfigs: scene.imageConfigs,
    runtimeConfig: (name: string) => configs.find(({ metadata }) => metadata.name === name),
  };
  const settings = recruits
    .filter(({ member }) => member.runs)
    .flatMap((one) => {
      const future = newRevision(providerOf(one), [], one.heir.content, false);
      const result = future.kind === 'ProviderRevision' ? runtimeSettings(future, sources) : [];
      if (typeof result === 'string')
        throw new UserError(`Nothing was changed. ${memberName(one.member)} could not run: ${result}`);
      return result;
    });
  const deployment = deploymentOf(scene, revision);
  const present = revision.kind === 'ProviderRevision' ? runtimeSettings(revision, sources) : '';
  const before =
    deployment?.spec?.template.spec?.serviceAccountName ??
    (typeof present === 'string' ? undefined : accountName(present));
  const after = [...new Set(settings.map(accountName))];
  return {
    pods: {
      before: deployment ? (deployment.spec?.replicas ?? 1) : 0,
      after: settings.reduce((sum, one) => sum + replicasOf(one), 0),
    },
    serviceAccounts: { before, after, changed: after.some((name) => name !== before) },
  };
}

function stakeNotes({ dependents, deployers, monolith }: Survey): string[] {
  const { name } = monolith.metadata;
  return [
    ...dependents.map(
      ({ package: { kind, metadata } }) =>
        `${kind} ${metadata.name} depends on ${name}, and would install it again, so it gets skipDependencyResolution. Take that off once a version of it depends on the family.`,
    ),
    ...deployers
      .filter(({ heals }) => !heals)
      .map((deployer) => `${deployer.name} deployed ${deployer.of}. Update its manifests before it next syncs.`),
  ];
}
