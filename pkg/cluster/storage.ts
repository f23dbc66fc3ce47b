// Storage migration: gets a CRD's objects out of the versions that its next release drops.
import { setTimeout as sleep } from 'node:timers/promises';
import { CRDS } from '../../apis/builtin.ts';
import type { CustomResourceDefinition } from '../../apis/crd.ts';
import { compareVersions, storageRemedy } from '../crd/changes.ts';
import { describeFindings, findingsOf } from '../crd/findings.ts';
import { nameOf } from '../crd/judgement.ts';
import { bridgeVersion, convertsByWebhook, storageVersionOf, storedVersionsOf, versionOf } from '../crd/spec.ts';
import type { Kube } from '../kube/api.ts';
import { hasStatus } from '../kube/errors.ts';
import { messageOf, UserError } from '../util/errors.ts';
import { listOf } from '../util/text.ts';
import { servedResource } from './objects.ts';
import { judgeStored } from './preflight.ts';

export interface MigrationOptions {
  readonly signal?: AbortSignal;
  /** How long every API server gets to learn of the storage version. */
  readonly settleMs?: number;
}

/** No API tells when all replicas have seen a CRD. The API server itself allows them five seconds. */
const SETTLE_MS = 5000;
const SIDE_BY_SIDE = 8;

/**
 * Rewrites the objects, unchanged, in a version that the live CRD and `next` share, then trims `storedVersions`.
 * The trim comes last and everything before it can be repeated, so after a kill the same call finishes the job.
 */
export async function migrateStorage(
  kube: Kube,
  next: CustomResourceDefinition,
  { signal, settleMs = SETTLE_MS }: MigrationOptions = {},
): Promise<void> {
  const { name } = next.metadata;
  const live = await kube.objects(CRDS).get(name, { signal });
  const dropped = live ? storedVersionsOf(live).filter((version) => !versionOf(next, version)) : [];
  if (!live || dropped.length === 0) return;

  const failure = `${name}: its objects cannot be moved out of ${listOf(dropped)}.`;
  const target = bridgeVersion(live, next);
  if (target === undefined) throw new UserError(`${failure} ${storageRemedy(live, next)}`);
  const loss = await lossOnTheWay(kube, live, target, signal);
  if (loss) throw new UserError(`${failure} ${loss}`);

  const { generation, uid } = (await storeIn(kube, live, target, signal)).metadata;
  await sleep(settleMs, undefined, { signal });
  await rewriteObjects(kube, live, target, signal);

  const latest = (await kube.metadata(CRDS).get(name, { signal }))?.metadata;
  if (!latest || latest.uid !== uid || latest.generation !== generation) {
    throw new UserError(`${name} changed while its objects were rewritten, so the migration must start again.`);
  }
  const trim = { metadata: { resourceVersion: latest.resourceVersion }, status: { storedVersions: [target] } };
  await kube.metadata(CRDS).patch(name, trim, { subresource: 'status', signal });
}

/** With no webhook to convert them, objects are merely relabelled, and lose what the target's schema lacks. */
async function lossOnTheWay(
  kube: Kube,
  live: CustomResourceDefinition,
  target: string,
  signal?: AbortSignal,
): Promise<string | undefined> {
  if (convertsByWebhook(live)) return undefined;
  const risks = storedVersionsOf(live)
    .filter((version) => version !== target)
    .flatMap((version) => compareVersions(live, version, live, target));
  const { changes, unreadable } = await judgeStored(kube, live, risks, signal);
  return unreadable ?? describeFindings(findingsOf(live, live, changes).filter(({ severity }) => severity === 'hold'));
}

async function storeIn(kube: Kube, live: CustomResourceDefinition, target: string, signal?: AbortSignal) {
  if (storageVersionOf(live) === target) return live;
  const versions = live.spec.versions.map((version) => ({ ...version, storage: version.name === target }));
  return kube.metadata(CRDS).update({ ...live, spec: { ...live.spec, versions } }, { signal });
}

async function rewriteObjects(kube: Kube, live: CustomResourceDefinition, target: string, signal?: AbortSignal) {
  const objects = kube.metadata(servedResource(live, target));
  // All names are read first, as a list's continue token would expire during a long rewrite.
  const pending: string[] = [];
  for await (const page of objects.pages({ signal })) pending.push(...page.map(nameOf));

  const work = async () => {
    for (let key = pending.pop(); key !== undefined; key = pending.pop()) {
      const [name = '', namespace] = key.split('/').reverse();
      try {
        // An empty patch changes nothing, yet the API server stores the object anew if its encoding would differ.
        await objects.patch(name, {}, { namespace, signal });
      } catch (error) {
        if (hasStatus(error, 404)) continue;
        pending.length = 0;
        throw new UserError(`${live.metadata.name}: ${key} cannot be rewritten as ${target}: ${messageOf(error)}`);
      }
    }
  };
  await Promise.all(Array.from({ length: SIDE_BY_SIDE }, work));
}
