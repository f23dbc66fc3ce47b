// Creates the objects that a cluster starts with, and the packages that the manager's command line lists.
import semver from 'semver';
import { ACTIVATION_POLICIES } from '../../../apis/activation-policy.ts';
import { NAMESPACES } from '../../../apis/builtin.ts';
import { apiVersionOf, type KubeObject, type Resource } from '../../../apis/kubernetes.ts';
import { annotationOf, AUTOMATIC, STATE_PREFIX, stateAnnotations } from '../../../apis/metadata.ts';
import { dependencyName } from '../../../apis/names.ts';
import { CONFIGURATIONS, PROVIDERS, type Package } from '../../../apis/package.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import type { Kube } from '../../client/kube/api.ts';
import { hasStatus, ifForbidden } from '../../client/kube/errors.ts';
import { parseReference, sourceOf, splitReference } from '../../client/oci/reference.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { editOf } from '../../model/lifecycle/edits.ts';
import type { Context } from '../context.ts';

/** What `--provider`, `--configuration` and `--activation` ask to have installed. */
export interface Seeds {
  readonly providers: readonly string[];
  readonly configurations: readonly string[];
  readonly activations: readonly string[];
}

/** Annotation on a package that the manager's command line lists: the reference that was listed at the last start. */
const LISTED = `${STATE_PREFIX}listed`;

/** A ServiceAccount that may not read its own namespace was set up by someone who also created that namespace. */
export async function ensureNamespace({ kube, namespace }: Context): Promise<void> {
  await createIfMissing(kube, NAMESPACES, { metadata: { name: namespace } }).catch(ifForbidden(undefined));
}

/** Call this before any package is reconciled: without the policy, a safe-start provider would get all its kinds. */
export async function ensureDefaults({ kube }: Context, { activations: activate }: Seeds): Promise<void> {
  const metadata = { name: 'default' };
  await createIfMissing(kube, RUNTIME_CONFIGS, { metadata, spec: {} });
  if (activate.length > 0) await createIfMissing(kube, ACTIVATION_POLICIES, { metadata, spec: { activate } });
}

/** Works through a queue, so that a package which an admission policy refuses does not hold up the others. */
export function ensurePackages(context: Context, seeds: Seeds): void {
  ensureListed(context, PROVIDERS, seeds.providers);
  ensureListed(context, CONFIGURATIONS, seeds.configurations);
}

/**
 * The `spec.package` that `present` gets when the command line lists `reference`. Only a change to the list moves a
 * package, so that a restart does not undo an upgrade by hand. With no record of the earlier list, it never moves down.
 */
export function listedReference(present: Package, reference: string): string {
  const [current, recorded] = [present.spec.package, annotationOf(present, LISTED)];
  if (recorded !== undefined) return recorded === reference ? current : reference;
  const [from, to] = [current, reference].map((text) => semver.parse(splitReference(text).tag));
  return from && to && semver.gt(to, from) ? reference : current;
}

function ensureListed<T extends Package>(context: Context, kind: Resource<T>, references: readonly string[]): void {
  if (references.length === 0) return;
  const packages = context.cluster.cacheOf(kind);
  const queue = context.queue(`initial-${kind.plural}`, async (reference) => {
    const name = dependencyName(parseReference(reference).repository);
    const present =
      packages.list().find(({ spec }) => sourceOf(spec.package) === sourceOf(reference)) ?? packages.get(name);
    const annotations = stateAnnotations({ [LISTED]: reference });
    if (!present)
      return createIfMissing(context.kube, kind, { metadata: { name, annotations }, spec: { package: reference } });

    const spec = { package: listedReference(present, reference) };
    if (spec.package !== reference)
      context.log.warn('A listed package is at another version, and stays there', { listed: reference, ...spec });
    // Once a package is listed, its version is the user's choice, even if xfam first installed it as a dependency.
    const edit = editOf(present, { metadata: { annotations: { ...annotations, [AUTOMATIC]: undefined } }, spec });
    if (edit) await patchIfUnchanged(packages, edit);
  });
  for (const reference of references) queue.add(reference);
}

async function createIfMissing(
  kube: Kube,
  resource: Resource<KubeObject>,
  fields: Pick<KubeObject, 'metadata'> & { readonly spec?: object },
): Promise<void> {
  const objects = kube.metadata(resource);
  if (await objects.get(fields.metadata.name)) return;
  await objects
    .create({ apiVersion: apiVersionOf(resource), kind: resource.kind, ...fields })
    .catch((error: unknown) => {
      if (!hasStatus(error, 409)) throw error;
    });
}
