// Reads what doctor needs from the cluster and registries, and collects the findings of every check. Writes nothing.
import { CRDS, DEPLOYMENTS, SERVICES } from '../../../apis/builtin.ts';
import { holds } from '../../../apis/conditions.ts';
import { type CrdSummary, type CustomResourceDefinition, summarize } from '../../../apis/crd.ts';
import { untestedCrossplaneNote } from '../../../apis/crossplane-versions.ts';
import { GUARD_NAME } from '../../../apis/guard.ts';
import { namesOf, isDeleting, type KubeObject, type Resource } from '../../../apis/kubernetes.ts';
import { ASLEEP, annotationOf, DIGEST, labelOf, OWNER_LABEL } from '../../../apis/metadata.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import { isActive, type Revision } from '../../../apis/revision.ts';
import { hasStatus, ifForbidden } from '../../client/kube/errors.ts';
import { hasRegistry } from '../../client/oci/reference.ts';
import { readCompositions } from '../../cluster/compositions.ts';
import { controllerConfigsInUse } from '../../cluster/controller-config.ts';
import { FUNCTIONS_FORBIDDEN, withFunctions } from '../../cluster/functions.ts';
import { readMigrations } from '../../cluster/migration-journal.ts';
import { countObjects } from '../../cluster/objects.ts';
import { readPlatformFacts } from '../../cluster/platform.ts';
import { type ClusterClient, readClusterState } from '../../cluster/read.ts';
import { readResourcesByProvider } from '../../cluster/resource-health.ts';
import { nonEmpty, type ObjectCounts } from '../../format/crd/counts.ts';
import type { PackageSource } from '../../format/xpkg/source.ts';
import { controlledCrds } from '../../model/lifecycle/sleep.ts';
import { type GuardHealth, platformFindings } from '../../model/report/platform.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { hasXfamDeployment } from '../../model/state/managers.ts';
import { messageOf } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';
import { functionFindings, missingKindFindings } from './compositions.ts';
import type { Diagnosis } from './diagnosis.ts';
import { duplicateFindings } from './duplicates.ts';
import { deferToGitOps } from './gitops.ts';
import { legacyFindings } from './legacy.ts';
import { lockFindings } from './lock.ts';
import { deferToMigrations, migrationFindings } from './migrations.ts';
import { overheadFindings } from './overhead.ts';
import {
  terminatingCrdFindings,
  uncontrolledCrdFindings,
  uninstalledCrdFindings,
  unlistedCrdFindings,
  danglingControllerFindings,
} from './ownership.ts';
import { findDeniedAccess, permissionFindings, listAccessChecks } from './permissions.ts';
import { sharingFindings } from './sharing.ts';
import {
  stoppedCrossplaneFindings,
  tryConversion,
  conversionWebhookFindings,
  type Backends,
  type Conversion,
} from './webhooks.ts';

export interface DoctorOptions extends ClusterClient {
  /** Undefined with --offline. Packages are then not compared with what is installed. */
  readonly source: PackageSource | undefined;
  readonly budget: number;
}

const SEVERITIES = ['problem', 'warning', 'note'];
const AS_ANOTHER_USER = 'Run this as a user who may do that.';

/** Runs the checks that need only a few lists. Every finding that has a repair comes from here. */
export async function examineStructure(client: ClusterClient) {
  const { state, functions } = await withFunctions(client.kube, await readClusterState(client));
  const legacy = await controllerConfigsInUse(client.kube, state.packages);
  const migrations = await readMigrations(client, state);
  const findings = [
    ...danglingControllerFindings(state),
    ...duplicateFindings(state),
    ...lockFindings(state, functions === 'read'),
    ...unlistedCrdFindings(state),
    ...legacyFindings(state, legacy),
    ...functionFindings(state),
    ...(functions === 'forbidden' ? [notChecked('Functions', FUNCTIONS_FORBIDDEN, AS_ANOTHER_USER)] : []),
  ];
  return {
    state,
    migrations,
    hasFunctions: functions === 'read',
    findings: await deferToGitOps(client.kube, state, deferToMigrations(findings, migrations)),
  };
}

/** Runs every check, and returns the findings with problems first, then warnings, then notes. */
export async function examine(options: DoctorOptions): Promise<Diagnosis[]> {
  const { kube, budget } = options;
  const { state, migrations, hasFunctions, findings } = await examineStructure(options);
  const owned = state.packages.flatMap((pkg) => state.crdsOf(keyOf(pkg))).map(({ metadata }) => metadata.name);
  const { managed, converted } = await readProviderCrds(options, new Set(owned));
  const ours = state.crds.filter(({ metadata }) => managed.has(metadata.name));
  const usage = await countObjects(kube, managed, { atMost: 1 });
  const terminating = ours.filter(isDeleting);
  const conversions = await mapParallel(converted, 8, async ({ crd, service }): Promise<Conversion> => {
    const live = state.crd(crd.name);
    const result = usage.get(crd.name) === 0 ? 'untried' : await tryConversion(kube, crd);
    return { crd: crd.name, service, result, package: live && state.packageOwning(live) };
  });
  const compositions = await readCompositions(kube);
  const platform = await readPlatformFacts(kube, state, { hasFunctions, usage });
  const resources = await readResourcesByProvider(kube, state, usage);
  const all = [
    ...findings,
    ...platformFindings(state, platform),
    ...guardNotes(platform.guard, state),
    ...terminatingCrdFindings(
      terminating,
      await countObjects(
        kube,
        terminating.map(({ metadata }) => metadata.name),
      ),
    ),
    ...uncontrolledCrdFindings(state, managed, usage),
    ...conversionWebhookFindings(conversions, await readWebhookBackends(options, state).catch(ifForbidden(undefined))),
    ...(await unlessForbidden('Permissions', async () =>
      permissionFindings(state, await findDeniedAccess(options, listAccessChecks(state))),
    )),
    ...(await comparePackagesWithCluster(options, state)),
    ...missingKindFindings(state, compositions),
    ...sleeperFindings(state, usage, options.namespace),
    ...migrationFindings(migrations),
    ...untestedCrossplaneFindings(state),
    ...(await stoppedCrossplaneFindings(kube, state).catch(ifForbidden([]))),
    ...sharingFindings(state),
    ...overheadFindings(state, { usage, migrations, compositions, resources }, budget),
  ];
  return deferToMigrations(all, migrations).sort(
    (a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity),
  );
}

/**
 * Returns the names of the CRDs that belong to providers, and those among them with a conversion webhook. CRDs are
 * large, so they are read in small pages and not kept.
 */
async function readProviderCrds({ kube }: ClusterClient, owned: ReadonlySet<string>) {
  const managed = new Set<string>();
  const converted: { crd: CrdSummary; service: string }[] = [];
  const isOurs = (crd: CustomResourceDefinition) =>
    owned.has(crd.metadata.name) ||
    labelOf(crd, OWNER_LABEL) !== undefined ||
    ['crossplane', 'managed'].every((category) => crd.spec.names.categories?.includes(category));
  for await (const page of kube.objects(CRDS).pages({ pageSize: 50 })) {
    for (const crd of page.filter(isOurs)) {
      managed.add(crd.metadata.name);
      const { service, url } = crd.spec.conversion?.webhook?.clientConfig ?? {};
      const address = service ? `${service.namespace}/${service.name}` : url;
      if (address && crd.spec.versions.length > 1) converted.push({ crd: summarize(crd), service: address });
    }
  }
  return { managed, converted };
}

interface EndpointSlice extends KubeObject {
  readonly endpoints?: readonly { readonly conditions?: { readonly ready?: boolean } }[] | null;
}

const SLICES: Resource<EndpointSlice> = {
  group: 'discovery.k8s.io',
  version: 'v1',
  kind: 'EndpointSlice',
  plural: 'endpointslices',
  namespaced: true,
};

/** Reads the Services, Deployments and ready endpoints that could serve a conversion webhook. */
async function readWebhookBackends({ kube, namespace }: ClusterClient, state: ClusterState): Promise<Backends> {
  const deployments = state.list(DEPLOYMENTS);
  const [services, slices] = await Promise.all([
    kube.objects(SERVICES).list({ namespace }),
    kube.objects(SLICES).list({ namespace }),
  ]);
  const serving = slices.filter(({ endpoints }) => endpoints?.some(({ conditions }) => conditions?.ready !== false));
  return {
    namespace,
    services,
    deployments,
    ready: new Set(serving.flatMap((slice) => labelOf(slice, 'kubernetes.io/service-name') ?? [])),
  };
}

/**
 * Downloads the package of each healthy revision of Crossplane's, and reports the CRDs in it that were not installed.
 * xfam's revisions are skipped, because xfam verifies its package cache.
 */
async function comparePackagesWithCluster({ source }: DoctorOptions, state: ClusterState): Promise<Diagnosis[]> {
  if (!source) return [];
  const suspects = state.revisions.filter(
    (one) =>
      hasRuntime(one) &&
      isActive(one) &&
      !annotationOf(one, DIGEST) &&
      hasRegistry(one.spec.image) &&
      (holds(one, 'RevisionHealthy') || holds(one, 'Healthy')),
  );
  const packaged = new Map<string, string[]>();
  const failures: { name: string; message: string }[] = [];
  const read = async ({ metadata: { name }, spec }: Revision) => {
    try {
      const { digest, objects } = await source.load(spec.image, {
        pullSecrets: spec.packagePullSecrets?.map((secret) => secret.name),
      });
      // Skip a tag that has moved to another digest: that package is not the one this revision installed.
      if (name.endsWith(digest.slice('sha256:'.length).slice(0, 12)))
        packaged.set(
          name,
          objects.flatMap(({ crd }) => crd?.name ?? []),
        );
    } catch (error) {
      failures.push({ name, message: messageOf(error) });
    }
  };
  await mapParallel(suspects, 4, read);
  const what = `The packages of ${listOf(
    failures.map(({ name }) => name),
    3,
  )}`;
  const unchecked = failures
    .slice(0, 1)
    .map(({ message }) => notChecked(what, message, 'Log in to the registry, or add --offline.'));
  return [...uninstalledCrdFindings(state, packaged), ...unchecked];
}

/** A problem for each sleeping Provider whose CRDs have objects, or cannot be counted. */
function sleeperFindings(state: ClusterState, usage: ObjectCounts, namespace: string): Diagnosis[] {
  return state.packages.flatMap((pkg): Diagnosis[] => {
    const [key, { name }] = [keyOf(pkg), pkg.metadata];
    const deployments = state.deploymentsOf(state.committedRevision(key));
    if (!annotationOf(pkg, ASLEEP) || deployments.some(({ spec }) => spec?.replicas !== 0)) return [];
    const inUse = [...nonEmpty(namesOf(controlledCrds(key, state)), usage).keys()];
    if (inUse.length === 0) return [];
    const scale = `kubectl -n ${namespace} scale deployment ${namesOf(deployments).join(' ')} --replicas=1`;
    return [
      {
        code: 'AsleepWithObjects',
        subject: name,
        severity: 'problem',
        summary: `Provider ${name} is asleep, so nothing reconciles the objects of ${listOf(inUse, 3)}.`,
        cause:
          "xfam's manager wakes a provider at its first object. The manager is down, or cannot write the Provider.",
        remedy: `Start the manager, or read its log. Without the manager: ${scale}`,
      },
    ];
  });
}

function untestedCrossplaneFindings({ environment }: ClusterState): Diagnosis[] {
  const cause = untestedCrossplaneNote(environment.crossplane?.version);
  const summary = 'This xfam has not been tested with the Crossplane of this cluster.';
  return cause
    ? [{ code: 'UntestedCrossplane', subject: 'Crossplane', severity: 'note', summary, cause, remedy: 'Upgrade xfam.' }]
    : [];
}

/** Says that the deletion guard works or, where xfam's chart is installed, why that is not known. */
function guardNotes(guard: GuardHealth, state: ClusterState): Diagnosis[] {
  const note = (summary: string, cause: string, remedy: string): Diagnosis[] => [
    { code: 'DeletionGuard', subject: GUARD_NAME, severity: 'note', summary, cause, remedy },
  ];
  if (guard.state === 'working')
    return note('The deletion guard is working.', 'It answered a test request.', 'None is needed.');
  if (guard.state === 'failing' || !hasXfamDeployment(state.list(DEPLOYMENTS))) return [];
  if (guard.state === 'untested') return note('The deletion guard was not tested.', guard.cause, AS_ANOTHER_USER);
  return note(
    'The deletion guard is not installed, so a CRD or an XRD that is in use can be deleted by accident.',
    `There is no ValidatingWebhookConfiguration ${GUARD_NAME}.`,
    "Upgrade xfam's chart with deletionGuard.enabled=true.",
  );
}

/** Runs `check`, and turns a 403 into a NotChecked warning about `what`. */
async function unlessForbidden(what: string, check: () => Promise<Diagnosis[]>): Promise<Diagnosis[]> {
  try {
    return await check();
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return [notChecked(what, error.message, AS_ANOTHER_USER)];
  }
}

function notChecked(what: string, cause: string, remedy: string): Diagnosis {
  return {
    code: 'NotChecked',
    subject: what,
    severity: 'warning',
    summary: `${what} could not be checked.`,
    cause,
    remedy,
  };
}
