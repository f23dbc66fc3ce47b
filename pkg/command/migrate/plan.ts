// Works out a migration, and proves it, without a write.
import { isControlledBy, namesOf } from '../../../apis/kubernetes.ts';
import { annotationOf, DIGEST } from '../../../apis/metadata.ts';
import { MIGRATION_VERSION, type Migration } from '../../../apis/migration.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { parseTemplate } from '../../format/family/template.ts';
import { describeFindings, type Finding } from '../../format/crd/findings.ts';
import { wantedObjects } from '../../model/lifecycle/objects.ts';
import { newRevision } from '../../model/lifecycle/revisions.ts';
import { accountName, replicasOf, runtimeSettings } from '../../model/runtime/settings.ts';
import { UserError } from '../../util/errors.ts';
import { refuse } from '../../util/refusal.ts';
import { memberName } from '../../cluster/migration-journal.ts';
import { planMembers, unusedName, type PlannedMember } from './members.ts';
import { checkMembers, providerOf } from './preflight.ts';
import { findServices, refuseUnmet } from './search.ts';
import type { Session } from './session.ts';
import { carryOver, type Carried } from './settings.ts';
import { serviceRows, type MigrationSummary } from './summary.ts';
import { readMonolith, type MonolithState } from './survey.ts';
import { planMemberTrim, type PlannedTrim } from './trim.ts';

export interface MigrationRequest {
  readonly monolith: string;
  readonly template: string;
  readonly keep: readonly string[];
  readonly trim: boolean;
  readonly mode: Migration['mode'];
}

export interface MigrationPlan {
  readonly migration: Migration;
  readonly summary: MigrationSummary;
  readonly found: MonolithState;
  /** The revision that each member has, or that xfam would make for it. */
  readonly revisions: readonly Revision[];
  /** The activation policies that Argo CD or Flux would put back, in words. */
  readonly healed: readonly string[];
}

/** Rejects unless every used kind has a successor that passes. `earlier` is this migration, if it is under way. */
export async function planMigration(
  session: Session,
  request: MigrationRequest,
  earlier?: Migration,
): Promise<MigrationPlan> {
  const template = parseTemplate(request.template);
  session.report(`Looking for the kinds of ${request.monolith} that are in use`);
  const found = await readMonolith(session, request.monolith);
  const { state, identities, monolith, kinds, needs } = found;
  const configNames = new Set(namesOf(state.list(RUNTIME_CONFIGS)));
  const configName = earlier?.runtimeConfig?.metadata.name ?? unusedName(`${request.monolith}-family`, configNames);
  const carried = carryOver(
    monolith,
    {
      imageConfigs: state.imageConfigs,
      runtimeConfigs: state.list(RUNTIME_CONFIGS),
      controllerConfig: found.controllerConfig,
    },
    configName,
  );

  session.report('Reading the packages of the family');
  const keep = [...request.keep, ...(earlier?.members.flatMap(({ service }) => service ?? []) ?? [])];
  const installed = new Map(state.packages.map(({ spec }) => [identities.of(spec.package), spec.package]));
  const search = {
    template,
    source: session.source,
    pullSecrets: carried.pullSecrets,
    identities,
    installed,
    kinds,
    keep,
  };
  const services = await findServices(needs, search);
  refuseUnmet(services, template);
  const { planned, problems } = planMembers(services.layers, found, carried, earlier?.members ?? []);
  if (planned.length === 0) {
    throw new UserError(`No kind of ${request.monolith} is in use. Name the services that you want with --keep.`);
  }
  const unfit = 'Nothing was changed. The family cannot be staged';
  refuse(unfit, problems);

  const trimmed: PlannedTrim =
    request.trim || earlier?.trim
      ? await planMemberTrim(session.kube, found, planned, { keep: request.keep, earlier: earlier?.trim })
      : { state, unread: [], notes: [], healed: [] };
  const withPolicies = { ...found, state: trimmed.state };

  session.report('Checking their CRDs against the stored objects');
  const { findings, problems: obstacles } = await checkMembers(session, withPolicies, planned);
  refuse(unfit, obstacles);
  const blocking = findings.filter(({ severity }) => severity !== 'warning');
  refuse(
    'Nothing was changed. These CRDs fail the upgrade check',
    blocking.map(({ message }) => message),
  );

  const reasons = serviceRows(
    planned.map(({ servicePackage, member }) => ({ servicePackage, name: memberName(member) })),
    needs,
    search.keep,
  );
  return {
    found,
    revisions: planned.map(
      (one) =>
        state.currentRevision(keyOf(providerOf(one))) ??
        newRevision(providerOf(one), one.servicePackage.content, state),
    ),
    healed: trimmed.healed,
    migration: { ...recordOf(request, found, planned, carried, earlier), trim: trimmed.trim },
    summary: {
      monolith: request.monolith,
      members: reasons,
      unread: [...new Set([...found.unread, ...trimmed.unread])],
      ...consequences(withPolicies, planned, carried, findings, trimmed),
    },
  };
}

function recordOf(
  request: MigrationRequest,
  found: MonolithState,
  planned: readonly PlannedMember[],
  carried: Carried,
  earlier?: Migration,
): Migration {
  const { state, monolith, revision } = found;
  const controls = found.crds.some((crd) => isControlledBy(crd, revision));
  const dropped = found.crds.filter((crd) => controls && !isControlledBy(crd, revision));
  const runs = earlier?.monolith.runs ?? state.deploymentsOf(revision)[0] !== undefined;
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
    members: planned.map(({ member }) => ({ ...member, runs: runs && member.runs })),
    done: [],
  };
}

function consequences(
  found: MonolithState,
  planned: readonly PlannedMember[],
  carried: Carried,
  findings: readonly Finding[],
  { trim, notes }: PlannedTrim,
) {
  const { state } = found;
  const exists = (name: string) => state.crd(name) !== undefined;
  const kept = new Set(planned.flatMap(({ member }) => member.inherits));
  for (const name of trim?.removed ?? []) kept.delete(name);
  const dropped = found.crds.map(({ metadata }) => metadata.name).filter((name) => !kept.has(name));
  const added = planned
    .flatMap((one) =>
      wantedObjects(keyOf(providerOf(one)), one.servicePackage.content, state).map(({ object }) => object),
    )
    .flatMap(({ crd }) => (crd && !exists(crd.name) ? [crd.name] : []));
  const before = state.crds.length;
  const moved = findings.filter(({ code }) => code === 'Irreversible').map(({ crd }) => crd);
  const warnings = describeFindings(findings.filter(({ code }) => code !== 'Irreversible'));
  return {
    crds: { before, after: before - dropped.length + added.length, kept: kept.size, added, dropped: dropped.sort() },
    ...runtimes(found, planned, carried),
    rollback: { possibleAfterActivation: moved.length === 0, storageMoves: [...new Set(moved)] },
    ...(trim && { policies: trim.policies }),
    notes: [...notes, ...carried.notes, ...stakeNotes(found), ...(warnings ? [warnings] : [])],
  };
}

function runtimes({ state, revision }: MonolithState, planned: readonly PlannedMember[], carried: Carried) {
  const sources = state.with(carried.runtimeConfig ? [carried.runtimeConfig] : []);
  const settings = planned
    .filter(({ member }) => member.runs)
    .flatMap((one) => {
      const future = newRevision(providerOf(one), one.servicePackage.content, state);
      const result = hasRuntime(future) ? runtimeSettings(future, sources) : [];
      if (typeof result === 'string')
        throw new UserError(`Nothing was changed. ${memberName(one.member)} could not run: ${result}`);
      return result;
    });
  const deployment = state.deploymentsOf(revision)[0];
  const present = hasRuntime(revision) ? runtimeSettings(revision, sources) : '';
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

function stakeNotes({ dependents, deployers, monolith }: MonolithState): string[] {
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
