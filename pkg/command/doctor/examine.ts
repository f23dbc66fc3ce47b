// Gathers the evidence, and hands it to the functions that judge it. Changes nothing.
import { CRDS, DEPLOYMENTS, SERVICES } from '../../../apis/builtin.ts';
import { holds } from '../../../apis/conditions.ts';
import { type CrdSummary, type CustomResourceDefinition, summarize } from '../../../apis/crd.ts';
import { isDeleting, type KubeObject, type Resource } from '../../../apis/kubernetes.ts';
import { annotationOf, DIGEST, labelOf, OWNER_LABEL } from '../../../apis/metadata.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import { isActive, type Revision } from '../../../apis/revision.ts';
import { controllerConfigsInUse } from '../../cluster/controller-config.ts';
import { FUNCTIONS_FORBIDDEN, withFunctions } from '../../cluster/functions.ts';
import { countObjects } from '../../cluster/objects.ts';
import { type ClusterClient, readClusterState } from '../../cluster/read.ts';
import { readCompositions } from '../../cluster/compositions.ts';
import { hasStatus, ifForbidden } from '../../client/kube/errors.ts';
import { hasRegistry } from '../../client/oci/reference.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { readMigrations } from '../../cluster/circumstances.ts';
import { messageOf } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';
import type { PackageSource } from '../../format/xpkg/source.ts';
import { tryConversion } from './conversions.ts';
import type { Diagnosis } from './diagnosis.ts';
import { duplicateFindings } from './duplicates.ts';
import { functionFindings } from './functions.ts';
import { missingKindFindings } from './kinds.ts';
import { legacyFindings } from './legacy.ts';
import { lockFindings } from './lock.ts';
import { leftToMigrations, migrationFindings } from './migrations.ts';
import {
  terminatingCrds,
  uncontrolledCrds,
  uninstalledObjects,
  unlistedObjects,
  vanishedControllers,
} from './ownership.ts';
import { deniedAmong, permissionFindings, questionsFor } from './permissions.ts';
import { sharingFindings } from './sharing.ts';
import { deadWebhooks, type Backends, type Conversion } from './webhooks.ts';
import { weightFindings } from './weight.ts';

export interface Examination extends ClusterClient {
  /** Without one, packages are not compared with what is installed. */
  readonly source: PackageSource | undefined;
  readonly budget: number;
}

const SEVERITIES = ['problem', 'warning', 'note'];
const AS_ANOTHER_USER = 'Run this as a user who may do that.';

/** The findings that take a few lists to make. Every repair is among them. */
export async function examineStructure(place: ClusterClient) {
  const { state, functions } = await withFunctions(place.kube, await readClusterState(place));
  const legacy = await controllerConfigsInUse(place.kube, state.packages);
  const migrations = await readMigrations(place, state);
  const findings = [
    ...vanishedControllers(state),
    ...duplicateFindings(state),
    ...lockFindings(state, functions === 'read'),
    ...unlistedObjects(state),
    ...legacyFindings(state, legacy),
    ...functionFindings(state),
    ...(functions === 'forbidden' ? [notChecked('Functions', FUNCTIONS_FORBIDDEN, AS_ANOTHER_USER)] : []),
  ];
  return { state, migrations, findings: leftToMigrations(findings, migrations) };
}

/** The gravest first. */
export async function examine(examination: Examination): Promise<Diagnosis[]> {
  const { kube, budget } = examination;
  const { state, migrations, findings } = await examineStructure(examination);
  const owned = state.packages.flatMap((pkg) => state.crdsOf(keyOf(pkg))).map(({ metadata }) => metadata.name);
  const { managed, converted } = await readDefinitions(examination, new Set(owned));
  const ours = state.crds.filter(({ metadata }) => managed.has(metadata.name));
  const usage = await countObjects(kube, managed, { atMost: 1 });
  const dying = ours.filter(isDeleting);
  const conversions = await mapParallel(converted, 8, async ({ crd, service }): Promise<Conversion> => {
    const live = state.crd(crd.name);
    const trial = usage.get(crd.name) === 0 ? 'untried' : await tryConversion(kube, crd);
    return { crd: crd.name, service, trial, package: live && state.packageOwning(live) };
  });
  const compositions = await readCompositions(kube);
  const all = [
    ...findings,
    ...terminatingCrds(
      dying,
      await countObjects(
        kube,
        dying.map(({ metadata }) => metadata.name),
      ),
    ),
    ...uncontrolledCrds(state, managed, usage),
    ...deadWebhooks(conversions, await backendsOf(examination, state).catch(ifForbidden(undefined))),
    ...(await unlessForbidden('Permissions', async () =>
      permissionFindings(state, await deniedAmong(examination, questionsFor(state))),
    )),
    ...(await packageFindings(examination, state)),
    ...missingKindFindings(state, compositions),
    ...migrationFindings(migrations),
    ...sharingFindings(state),
    ...weightFindings(state, { usage, migrations, compositions }, budget),
  ];
  return leftToMigrations(all, migrations).sort(
    (a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity),
  );
}

/** Whole CRDs are large, so they are read a few at a time and only the facts are kept. */
async function readDefinitions({ kube }: ClusterClient, owned: ReadonlySet<string>) {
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

async function backendsOf({ kube, namespace }: ClusterClient, state: ClusterState): Promise<Backends> {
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

/** xfam verifies its cache, so only the revisions that Crossplane calls healthy are compared with their packages. */
async function packageFindings({ source }: Examination, state: ClusterState): Promise<Diagnosis[]> {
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
      // A tag that has moved says nothing about this revision.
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
  return [...uninstalledObjects(state, packaged), ...unchecked];
}

async function unlessForbidden(what: string, check: () => Promise<Diagnosis[]>): Promise<Diagnosis[]> {
  try {
    return await check();
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return [notChecked(what, error.message, AS_ANOTHER_USER)];
  }
}

function notChecked(what: string, cause: string, remedy: string): Diagnosis {
  return { code: 'NotChecked', severity: 'warning', summary: `${what} could not be checked.`, cause, remedy };
}
