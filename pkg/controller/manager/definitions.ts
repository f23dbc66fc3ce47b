// Installs the CRDs of xfam's own APIs, and keeps those that it installed up to date.
import { CRDS } from '../../../apis/builtin.ts';
import { crdNameOf } from '../../../apis/crd.ts';
import { buildCrd } from '../../../apis/definition.ts';
import { XFAM_GROUP, type Kind } from '../../../apis/kind.ts';
import { apiVersionOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { annotationOf, STATE_PREFIX, stateAnnotations } from '../../../apis/metadata.ts';
import type { Kube } from '../../client/kube/api.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { poll } from '../../cluster/poll.ts';
import { UserError } from '../../util/errors.ts';
import { hashOf } from '../../util/hash.ts';
import { listOf } from '../../util/text.ts';
import type { Context } from '../context.ts';

/** Annotation on a CRD that xfam installed: the hash of its spec, and the generation that it led to. */
const INSTALLED = `${STATE_PREFIX}definition`;
const SERVED_TIMEOUT_MS = 60_000;

export type DefinitionStep = 'create' | 'update' | 'keep';

/**
 * Decides what to do with one of the manager's own CRDs. A CRD of Crossplane's groups whose generation is above the
 * recorded one was rewritten by Crossplane, and is kept.
 */
export function definitionStep(live: KubeObject | undefined, hash: string): DefinitionStep {
  if (!live) return 'create';
  const [recordedHash, generation] = annotationOf(live, INSTALLED)?.split('/') ?? [];
  if (recordedHash === undefined || recordedHash === hash) return 'keep';
  const untouched = (live.metadata.generation ?? 0) <= Number(generation);
  return untouched || live.metadata.name.endsWith(`.${XFAM_GROUP}`) ? 'update' : 'keep';
}

/** Resolves once all of `kinds` are served. */
export async function installDefinitions(kube: Kube, kinds: readonly Kind[]): Promise<void> {
  await Promise.all(kinds.map((kind) => installDefinition(kube, kind)));
  let pending = kinds;
  if (await poll(SERVED_TIMEOUT_MS, async () => (pending = await findUnservedKinds(kube, pending)).length === 0))
    return;
  const names = listOf(pending.map((kind) => `${kind.kind} ${apiVersionOf(kind)}`));
  throw new UserError(`The cluster does not serve ${names}. Look at the conditions and versions of their CRDs.`);
}

/** Installs the CRDs of `kinds`. Whenever one is deleted, installs it again and then calls `after`. */
export async function keepDefinitions(
  context: Context,
  kinds: readonly Kind[],
  after: () => Promise<void>,
): Promise<void> {
  const { kube, cluster, log } = context;
  await installDefinitions(kube, kinds);
  await cluster.watch([CRDS]);
  const kindsNamed = (name: string) => kinds.filter((kind) => crdNameOf(kind) === name);
  const queue = context.queue('definitions', async (name) => {
    log.warn('Installing a deleted CRD again', { name });
    await installDefinitions(kube, kindsNamed(name));
    await after();
  });
  cluster.subscribe<KubeObject>([CRDS], (now, before) => {
    if (!now && before && kindsNamed(before.metadata.name).length > 0) queue.add(before.metadata.name);
  });
}

async function installDefinition(kube: Kube, kind: Kind): Promise<void> {
  const crds = kube.metadata(CRDS);
  const { metadata, ...definition } = buildCrd(kind);
  const hash = hashOf(definition.spec);
  const live = await crds.get(metadata.name);
  const step = definitionStep(live, hash);
  if (step === 'keep') return;

  const mark = stateAnnotations({ [INSTALLED]: `${hash}/${(live?.metadata.generation ?? 0) + 1}` });
  const annotations = { ...live?.metadata.annotations, ...mark };
  try {
    await crds[step]({ ...definition, metadata: { ...metadata, ...live?.metadata, annotations } });
  } catch (error) {
    // Another xfam process, which does another job, may have created the same CRD just now.
    if (step === 'update' || !hasStatus(error, 409)) throw error;
  }
}

async function findUnservedKinds(kube: Kube, kinds: readonly Kind[]): Promise<Kind[]> {
  const versions = [...new Set(kinds.map(apiVersionOf))];
  const served = (await Promise.all(versions.map((version) => kube.discover(version)))).flat();
  return kinds.filter((kind) => !served.some((it) => it.kind === kind.kind && apiVersionOf(it) === apiVersionOf(kind)));
}
