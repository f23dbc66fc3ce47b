// The objects that a cluster starts with. Each is written only when it is missing or differs.
import { ACTIVATION_POLICIES } from '../../../apis/activation-policy.ts';
import { NAMESPACES } from '../../../apis/builtin.ts';
import { apiVersionOf, type KubeObject, type Resource } from '../../../apis/kubernetes.ts';
import { annotationOf, AUTOMATIC } from '../../../apis/metadata.ts';
import { dependencyName } from '../../../apis/names.ts';
import { CONFIGURATIONS, PROVIDERS, type Package } from '../../../apis/package.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import type { Kube } from '../../client/kube/api.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { parseReference, sourceOf } from '../../client/oci/reference.ts';
import type { Context } from '../context.ts';

/** What the command line asks to have installed. */
export interface Seeds {
  readonly providers: readonly string[];
  readonly configurations: readonly string[];
  readonly activations: readonly string[];
}

async function ensure(kube: Kube, resource: Resource<KubeObject>, name: string, fields: object = {}): Promise<void> {
  const objects = kube.metadata(resource);
  if (await objects.get(name)) return;
  const object = { apiVersion: apiVersionOf(resource), kind: resource.kind, metadata: { name }, ...fields };
  await objects.create(object).catch((error: unknown) => {
    if (!hasStatus(error, 409)) throw error;
  });
}

/** An account that may not look at its namespace was made by someone who made the namespace too. */
export async function ensureNamespace({ kube, namespace }: Context): Promise<void> {
  await ensure(kube, NAMESPACES, namespace).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
  });
}

/** These come before any package is looked at: without the policy, every kind of a safe-start provider would go in. */
export async function ensureDefaults({ kube }: Context, { activations }: Seeds): Promise<void> {
  await ensure(kube, RUNTIME_CONFIGS, 'default', { spec: {} });
  if (activations.length > 0) await ensure(kube, ACTIVATION_POLICIES, 'default', { spec: { activate: activations } });
}

/** On a queue, so that a package which an admission policy refuses holds up no other. */
export function ensurePackages(context: Context, seeds: Seeds): void {
  ensureAll(context, PROVIDERS, seeds.providers);
  ensureAll(context, CONFIGURATIONS, seeds.configurations);
}

function ensureAll<T extends Package>(context: Context, kind: Resource<T>, references: readonly string[]) {
  if (references.length === 0) return;
  const packages = context.cluster.cacheOf(kind);
  const queue = context.queue(`initial-${kind.plural}`, async (reference) => {
    const name = dependencyName(parseReference(reference).repository);
    const installed = packages.list().find(({ spec }) => sourceOf(spec.package) === sourceOf(reference));
    const present = installed ?? packages.get(name);
    const spec = { package: reference };
    if (!present) return ensure(context.kube, kind, name, { spec });
    if (present.spec.package === reference && annotationOf(present, AUTOMATIC) === undefined) return;
    // Its version is the user's from now on, even if xfam first installed it as a dependency.
    await packages.patch(present.metadata.name, { metadata: { annotations: { [AUTOMATIC]: null } }, spec });
  });
  for (const reference of references) queue.add(reference);
}
