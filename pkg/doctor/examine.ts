// Gathers the evidence, and hands it to the functions that judge it. Changes nothing.
import pLimit from 'p-limit';
import { CRDS, SERVICES } from '../../apis/builtin.ts';
import { holds } from '../../apis/conditions.ts';
import type { CustomResourceDefinition } from '../../apis/crd.ts';
import { isDeleting, type KubeObject, type Resource } from '../../apis/kubernetes.ts';
import { annotationOf, DIGEST, labelOf, OWNER_LABEL } from '../../apis/marks.ts';
import { keyOf } from '../../apis/package.ts';
import { isActive, type Revision } from '../../apis/revision.ts';
import { controllerConfigsInUse } from '../cluster/controller-config.ts';
import { census } from '../cluster/objects.ts';
import { look, type Place, type Scene } from '../cluster/scene.ts';
import { hasStatus } from '../kube/errors.ts';
import { hasRegistry } from '../oci/reference.ts';
import { messageOf } from '../util/errors.ts';
import { listOf } from '../util/text.ts';
import type { PackageSource } from '../xpkg/source.ts';
import { duplicateFindings } from './duplicates.ts';
import type { Finding } from './finding.ts';
import { legacyFindings } from './legacy.ts';
import { lockFindings } from './lock.ts';
import {
  terminatingCrds,
  uncontrolledCrds,
  uninstalledObjects,
  unlistedObjects,
  vanishedControllers,
} from './ownership.ts';
import { deniedAmong, permissionFindings, questionsFor } from './permissions.ts';
import { deadWebhooks, type Backends, type Conversion } from './webhooks.ts';
import { weightFindings } from './weight.ts';

export interface Examination extends Place {
  /** Without one, packages are not compared with what is installed. */
  readonly source: PackageSource | undefined;
  readonly budget: number;
}

const SEVERITIES = ['problem', 'warning', 'note'];

/** The findings that take a few lists to make. Every repair is among them. */
export async function examineStructure(place: Place): Promise<{ scene: Scene; findings: Finding[] }> {
  const scene = await look(place);
  const legacy = await controllerConfigsInUse(place.kube, scene.packages);
  const findings = [
    ...vanishedControllers(scene),
    ...duplicateFindings(scene),
    ...lockFindings(scene),
    ...unlistedObjects(scene),
    ...legacyFindings(scene, legacy),
  ];
  return { scene, findings };
}

/** The gravest first. */
export async function examine(examination: Examination): Promise<Finding[]> {
  const { kube, budget } = examination;
  const { scene, findings } = await examineStructure(examination);
  const owned = scene.packages.flatMap((pkg) => scene.crdsOf(keyOf(pkg))).map(({ metadata }) => metadata.name);
  const { managed, conversions } = await readDefinitions(examination, new Set(owned));
  const ours = scene.crds.filter(({ metadata }) => managed.has(metadata.name));
  const usage = await census(kube, managed, { atMost: 1 });
  const dying = ours.filter(isDeleting);
  const all = [
    ...findings,
    ...terminatingCrds(
      dying,
      await census(
        kube,
        dying.map(({ metadata }) => metadata.name),
      ),
    ),
    ...uncontrolledCrds(scene, managed, usage),
    ...(await unlessForbidden('Conversion webhooks', async () =>
      deadWebhooks(conversions, await backendsOf(examination, scene), usage),
    )),
    ...(await unlessForbidden('Permissions', async () =>
      permissionFindings(scene, await deniedAmong(examination, questionsFor(scene))),
    )),
    ...(await packageFindings(examination, scene)),
    ...weightFindings(scene, usage, budget),
  ];
  return all.sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));
}

/** Whole CRDs are large, so they are read a few at a time and only the facts are kept. */
async function readDefinitions({ kube }: Place, owned: ReadonlySet<string>) {
  const managed = new Set<string>();
  const conversions: Conversion[] = [];
  const isOurs = (crd: CustomResourceDefinition) =>
    owned.has(crd.metadata.name) ||
    labelOf(crd, OWNER_LABEL) !== undefined ||
    ['crossplane', 'managed'].every((category) => crd.spec.names.categories?.includes(category));
  for await (const page of kube.objects(CRDS).pages({ pageSize: 50 })) {
    for (const { metadata, spec } of page.filter(isOurs)) {
      managed.add(metadata.name);
      const service = spec.conversion?.webhook?.clientConfig?.service;
      if (service)
        conversions.push({
          crd: metadata.name,
          service: `${service.namespace}/${service.name}`,
          needed: spec.versions.length > 1,
        });
    }
  }
  return { managed, conversions };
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

async function backendsOf({ kube, namespace }: Place, { deployments }: Scene): Promise<Backends> {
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
async function packageFindings({ source }: Examination, scene: Scene): Promise<Finding[]> {
  if (!source) return [];
  const suspects = scene.revisions.filter(
    (one) =>
      one.kind === 'ProviderRevision' &&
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
  const limit = pLimit(4);
  await Promise.all(suspects.map((revision) => limit(read, revision)));
  const what = `The packages of ${listOf(
    failures.map(({ name }) => name),
    3,
  )}`;
  const unchecked = failures
    .slice(0, 1)
    .map(({ message }) => notChecked(what, message, 'Log in to the registry, or add --offline.'));
  return [...uninstalledObjects(scene, packaged), ...unchecked];
}

async function unlessForbidden(what: string, check: () => Promise<Finding[]>): Promise<Finding[]> {
  try {
    return await check();
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return [notChecked(what, error.message, 'Run this as a user who may do that.')];
  }
}

function notChecked(what: string, cause: string, remedy: string): Finding {
  return { code: 'NotChecked', severity: 'warning', summary: `${what} could not be checked.`, cause, remedy };
}
