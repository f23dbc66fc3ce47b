// Installs the CRDs of xfam's own APIs, and keeps those that it installed up to date.
import { CRDS } from '../../../apis/builtin.ts';
import { definitionOf } from '../../../apis/definition.ts';
import { XFAM_GROUP, type Kind } from '../../../apis/kind.ts';
import { apiVersionOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { annotationOf, STATE_PREFIX, stateAnnotations } from '../../../apis/marks.ts';
import type { Kube } from '../../kube/api.ts';
import { hasStatus } from '../../kube/errors.ts';
import { pause } from '../../kube/timing.ts';
import { UserError } from '../../util/errors.ts';
import { hashOf } from '../../util/hash.ts';
import { listOf } from '../../util/text.ts';

/** On a CRD that xfam installed: the hash of its spec, and the generation that it led to. */
const INSTALLED = `${STATE_PREFIX}definition`;
const SERVED_TIMEOUT_MS = 60_000;

export type DefinitionStep = 'create' | 'update' | 'keep';

/** A later generation than the recorded one means that Crossplane has written its own schema over ours. */
export function definitionStep(live: KubeObject | undefined, hash: string): DefinitionStep {
  if (!live) return 'create';
  const [recordedHash, generation] = annotationOf(live, INSTALLED)?.split('/') ?? [];
  if (recordedHash === undefined || recordedHash === hash) return 'keep';
  const untouched = (live.metadata.generation ?? 0) <= Number(generation);
  return untouched || live.metadata.name.endsWith(`.${XFAM_GROUP}`) ? 'update' : 'keep';
}

/** Resolves once all of `kinds` are served. */
export async function installDefinitions(kube: Kube, kinds: readonly Kind[]): Promise<void> {
  await Promise.all(kinds.map((kind) => install(kube, kind)));
  const deadline = Date.now() + SERVED_TIMEOUT_MS;
  let pending = await unserved(kube, kinds);
  for (let waitMs = 50; pending.length > 0; waitMs = Math.min(2 * waitMs, 1000)) {
    if (Date.now() > deadline) {
      const names = listOf(pending.map((kind) => `${kind.kind} ${apiVersionOf(kind)}`));
      throw new UserError(`The cluster does not serve ${names}. Look at the conditions and versions of their CRDs.`);
    }
    await pause(waitMs);
    pending = await unserved(kube, pending);
  }
}

async function install(kube: Kube, kind: Kind): Promise<void> {
  const crds = kube.metadata(CRDS);
  const { metadata, ...definition } = definitionOf(kind);
  const hash = hashOf(definition.spec);
  const live = await crds.get(metadata.name);
  const step = definitionStep(live, hash);
  if (step === 'keep') return;

  const mark = stateAnnotations({ [INSTALLED]: `${hash}/${(live?.metadata.generation ?? 0) + 1}` });
  const annotations = { ...live?.metadata.annotations, ...mark };
  try {
    await crds[step]({ ...definition, metadata: { ...metadata, ...live?.metadata, annotations } });
  } catch (error) {
    // The process that does another job may need the same kind.
    if (step === 'update' || !hasStatus(error, 409)) throw error;
  }
}

async function unserved(kube: Kube, kinds: readonly Kind[]): Promise<Kind[]> {
  const versions = [...new Set(kinds.map(apiVersionOf))];
  const served = (await Promise.all(versions.map((version) => kube.discover(version)))).flat();
  return kinds.filter((kind) => !served.some((it) => it.kind === kind.kind && apiVersionOf(it) === apiVersionOf(kind)));
}
