// Plans a migration and checks that it can succeed. Writes nothing.
import { isControlledBy, namesOf } from '../../../apis/kubernetes.ts';
import { OWNER_LABEL, annotationOf, DIGEST } from '../../../apis/metadata.ts';
import { MIGRATION_VERSION, type Migration } from '../../../apis/migration.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import { packageNameOf, type Revision } from '../../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { hasRegistry } from '../../client/oci/reference.ts';
import { memberName } from '../../cluster/migration-journal.ts';
import { describeFindings, type Finding } from '../../format/crd/findings.ts';
import { parseTemplate } from '../../format/family/template.ts';
import { wantedObjects } from '../../model/lifecycle/objects.ts';
import { currentReplicas, decideReplicas } from '../../model/lifecycle/replicas.ts';
import { newRevision } from '../../model/lifecycle/revisions.ts';
import { type RuntimeSettings, accountName, runtimeSettings } from '../../model/runtime/settings.ts';
import { UserError, refuse } from '../../util/errors.ts';
import { planMembers, unusedName, type PlannedMember } from './members.ts';
import { checkMembers } from './preflight.ts';
import { findServices, assertAllKindsProvided } from './search.ts';
import type { Session } from './session.ts';
import { deriveMemberSettings, type MemberSettings } from './settings.ts';
import { serviceRows, type MigrationSummary } from './summary.ts';
import { hasRevisionPerGeneration, readMonolith, type MonolithState } from './survey.ts';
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
  /** One sentence for each activation policy change that Argo CD or Flux would revert. */
  readonly healed: readonly string[];
}

/**
 * Plans a migration. Rejects unless a member provides every kind in use and passes the upgrade check. `earlier` is the
 * existing record, when a migration under way is planned again.
 */
export async function planMigration(
  session: Session,
  request: MigrationRequest,
  earlier?: Migration,
): Promise<MigrationPlan> {
  const template = parseTemplate(request.template);
  session.report(`Looking for the kinds of ${request.monolith} that are in use`);
  const found = await readMonolith(session, request.monolith);
  const { state, monolith, kinds, needs, controllerConfig } = found;
  const { identities, imageConfigs } = state;
  const runtimeConfigs = state.list(RUNTIME_CONFIGS);
  const configNames = new Set(namesOf(runtimeConfigs));
  const configName = earlier?.runtimeConfig?.metadata.name ?? unusedName(`${request.monolith}-family`, configNames);
  const memberSettings = deriveMemberSettings(monolith, { imageConfigs, runtimeConfigs, controllerConfig }, configName);

  session.report('Reading the packages of the family');
  const keep = [...request.keep, ...(earlier?.members.flatMap(({ service }) => service ?? []) ?? [])];
  const installed = new Map(state.packages.map(({ spec }) => [identities.of(spec.package), spec.package]));
  const { pullSecrets } = memberSettings;
  const search = { template, source: session.source, pullSecrets, identities, installed, kinds, keep };
  const services = await findServices(needs, search);
  assertAllKindsProvided(services, template);
  const { planned, problems } = planMembers(services.layers, found, memberSettings, earlier?.members ?? []);
  if (planned.length === 0) {
    throw new UserError(`No kind of ${request.monolith} is in use. Name the services that you want with --keep.`);
  }
  const cannotStage = 'Nothing was changed. The family cannot be staged';
  refuse(cannotStage, problems);

  const trimmed: PlannedTrim =
    request.trim || earlier?.trim
      ? await planMemberTrim(session.kube, found, planned, { keep: request.keep, earlier: earlier?.trim })
      : { state, unread: [], notes: [], healed: [] };
  const withPolicies = { ...found, state: trimmed.state };

  session.report('Checking their CRDs against the stored objects');
  const { findings, problems: obstacles } = await checkMembers(session, withPolicies, planned);
  refuse(cannotStage, obstacles);
  const blocking = findings.flatMap(({ severity, message }) => (severity === 'warning' ? [] : message));
  refuse('Nothing was changed. These CRDs fail the upgrade check', blocking);

  const named = planned.map(({ servicePackage, member }) => ({ servicePackage, name: memberName(member) }));
  const revisions = planned.map(
    ({ provider, servicePackage }) =>
      state.currentRevision(keyOf(provider)) ?? newRevision(provider, servicePackage.content, state),
  );
  const draft = { ...withPolicies, planned, memberSettings };
  return {
    found,
    revisions,
    healed: trimmed.healed,
    migration: { ...buildRecord(request, draft, earlier), trim: trimmed.trim },
    summary: {
      monolith: request.monolith,
      members: serviceRows(named, needs, keep),
      unread: [...new Set([...found.unread, ...trimmed.unread])],
      ...summarizeEffects(draft, findings, trimmed),
    },
  };
}

/** The monolith's state, with the members that were chosen for it and their settings. */
interface Draft extends MonolithState {
  readonly planned: readonly PlannedMember[];
  readonly memberSettings: MemberSettings;
}

/** Builds the migration record that is stored in the cluster, with no step done. */
function buildRecord(request: MigrationRequest, found: Draft, earlier?: Migration): Migration {
  const { state, monolith, revision, planned, memberSettings } = found;
  const controls = found.crds.some((crd) => isControlledBy(crd, revision));
  const dropped = found.crds.filter((crd) => controls && !isControlledBy(crd, revision));
  const runs = earlier?.monolith.runs ?? state.deploymentsOf(revision)[0] !== undefined;
  return {
    version: MIGRATION_VERSION,
    monolith: {
      provider: found.written,
      uid: monolith.metadata.uid ?? '',
      digest: annotationOf(revision, DIGEST),
      image: hasRegistry(monolith.spec.package) ? undefined : state.withRegistry(monolith.spec.package),
      runs,
      dropped: namesOf(dropped),
    },
    runtimeConfig: memberSettings.runtimeConfig,
    dependents: [...found.dependents],
    // Keep what the first plan recorded about the original state, because a rollback restores that.
    ...earlier,
    mode: request.mode,
    template: request.template,
    members: planned.map(({ member }) => ({ ...member, runs: runs && member.runs })),
    acceptedUnread: [...found.unread],
    done: [],
  };
}

/** Summarizes how the migration changes CRDs, pods and ServiceAccounts, and whether it can be rolled back. */
function summarizeEffects(found: Draft, findings: readonly Finding[], { trim, notes }: PlannedTrim) {
  const { state, planned, memberSettings } = found;

  const kept = new Set(planned.flatMap(({ member }) => member.inherits));
  for (const name of trim?.removed ?? []) kept.delete(name);
  const dropped = namesOf(found.crds).filter((name) => !kept.has(name));
  const added = planned
    .flatMap(({ provider, servicePackage }) => wantedObjects(keyOf(provider), servicePackage.content, state))
    .flatMap(({ object: { crd } }) => (crd && !state.crd(crd.name) ? [crd.name] : []));
  const before = state.crds.length;
  const moved = findings.filter(({ code }) => code === 'Irreversible').map(({ crd }) => crd);
  const warnings = describeFindings(findings.filter(({ code }) => code !== 'Irreversible'));
  return {
    crds: { before, after: before - dropped.length + added.length, kept: kept.size, added, dropped: dropped.sort() },
    ...summarizeRuntimes(found),
    rollback: { possibleAfterActivation: moved.length === 0, storageMoves: [...new Set(moved)] },
    ...(trim && { policies: trim.policies }),
    notes: [...notes, ...memberSettings.notes, ...describeDependentsAndDeployers(found), warnings].filter(Boolean),
  };
}

/** Compares the pod count and ServiceAccounts of the monolith with those that the members will have. */
function summarizeRuntimes({ state, monolith, revision, planned, memberSettings }: Draft) {
  const sources = state.with(memberSettings.runtimeConfig ? [memberSettings.runtimeConfig] : []);
  const settings = planned
    .filter(({ member }) => member.runs)
    .flatMap((one) => {
      const future = newRevision(one.provider, one.servicePackage.content, state);
      const result = hasRuntime(future) ? runtimeSettings(future, sources) : [];
      if (typeof result === 'string')
        throw new UserError(`Nothing was changed. ${memberName(one.member)} could not run: ${result}`);
      return result;
    });
  // A member is judged as the owner of the CRDs that it inherits. With no counts, ProviderConfigs are assumed to exist.
  const predictReplicas = (future: Revision) => {
    const objects = planned.find((one) => memberName(one.member) === packageNameOf(future))?.servicePackage.content
      .objects;
    const inherited = (objects ?? []).flatMap(({ name }) => state.crd(name) ?? []);
    const labels = { [OWNER_LABEL]: packageNameOf(future) };
    const cluster = sources.with(inherited.map((crd) => ({ ...crd, metadata: { ...crd.metadata, labels } })));
    const decision = decideReplicas(future, cluster, { counts: new Map() });
    return 'needs' in decision ? 0 : decision.replicas;
  };
  const deployment = state.deploymentsOf(revision)[0];
  const present = hasRuntime(revision) ? runtimeSettings(revision, sources) : '';
  const before =
    deployment?.spec?.template.spec?.serviceAccountName ??
    (typeof present === 'string' ? undefined : accountName(present));
  // Crossplane 2.4 hashes the Provider's generation into a revision's name, and so into its default ServiceAccount's.
  const isUnpredictable = (one: RuntimeSettings) =>
    hasRevisionPerGeneration(state, keyOf(monolith)) && accountName(one) === one.revision.metadata.name;
  const after = [
    ...new Set(settings.map((one) => (isUnpredictable(one) ? `${packageNameOf(one.revision)}-*` : accountName(one)))),
  ];
  return {
    pods: {
      before: currentReplicas(revision, state),
      after: settings.reduce((sum, one) => sum + predictReplicas(one.revision), 0),
    },
    serviceAccounts: {
      before,
      after,
      changed: after.some((name) => name !== before),
      ...(settings.some(isUnpredictable) && { unpredictable: true }),
    },
  };
}

/** Notes on packages that depend on the monolith, and on GitOps tools that will revert the changes at a later sync. */
function describeDependentsAndDeployers({ dependents, deployers, monolith }: MonolithState): string[] {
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
