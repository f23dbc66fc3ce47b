// `migrate --restore`: creates the CRDs and objects of a migration's backup that a cluster lacks.
import { open } from 'node:fs/promises';
import { z } from 'zod';
import { CRDS } from '../../../apis/builtin.ts';
import { crdNameOf } from '../../../apis/crd.ts';
import { apiVersionOf, controllerOf, type KubeObject, ObjectMeta, type Resource } from '../../../apis/kubernetes.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import type { Kube } from '../../client/kube/api.ts';
import { ApiError, hasStatus } from '../../client/kube/errors.ts';
import { poll } from '../../cluster/poll.ts';
import { messageOf, UserError, refuse } from '../../util/errors.ts';
import { parseJson } from '../../util/json.ts';
import { count, listOf } from '../../util/text.ts';
import { isRestorable, withoutClusterIdentity } from './backup.ts';
import type { MigrateOptions, Prompter } from './migrate.ts';
import type { Session } from './session.ts';

const SavedObject = z.looseObject({ apiVersion: z.string(), kind: z.string(), metadata: ObjectMeta });

/**
 * Creates the backup's CRDs, then its objects, then the monolith. Existing objects are left as they are, so it can be
 * run again. The monolith is left out if a package already controls one of the CRDs, as the two would compete.
 */
export async function restoreBackup(
  { kube, timeoutMs }: Session,
  { monolith, dryRun }: MigrateOptions,
  file: string,
  prompter: Prompter,
): Promise<string> {
  const { provider, crdNames, objects } = await summarizeBackup(file);
  if (provider?.metadata.name !== monolith) {
    throw new UserError(
      `${file} is ${provider ? `the backup of ${provider.metadata.name}, not` : 'not a backup'} of ${monolith}.`,
    );
  }
  const contents = `${count(crdNames.length, 'CRD')} and ${count(objects, 'object')}`;
  if (dryRun) return `${file} has ${contents}. Nothing was changed.`;
  await prompter.confirm(`Of the ${contents} in the backup, create those that are missing?`);

  let isControlled = false;
  for await (const crd of readBackup(file)) {
    if (crd.kind !== CRDS.kind) continue;
    const live = await kube.metadata(CRDS).get(crd.metadata.name);
    if (!live) await createIfMissing(kube, CRDS, crd);
    else if (controllerOf(live)) isControlled = true;
  }
  const { created, failures } = await restoreObjects(kube, file, await waitUntilServed(kube, crdNames, timeoutMs));
  if (!isControlled) await createIfMissing(kube, PROVIDERS, provider);
  refuse(
    `Created ${count(created, 'object')}, but ${failures.length} failed. Mend the cause and run this again`,
    failures.slice(0, 10),
  );
  const owner = isControlled ? 'A package already controls their CRDs' : `${monolith} takes them over`;
  return `Created ${count(created, 'object')}; ${objects - created} existed. ${owner}.`;
}

/** Reads the whole file once, so that a damaged backup is refused before the first write. */
async function summarizeBackup(file: string) {
  const summary: { provider?: KubeObject; crdNames: string[]; objects: number } = { crdNames: [], objects: 0 };
  for await (const object of readBackup(file)) {
    if (object.kind === CRDS.kind) summary.crdNames.push(object.metadata.name);
    else if (isMonolith(object)) summary.provider = object;
    else summary.objects++;
  }
  return summary;
}

/** Creates the backup's managed resources and ProviderConfigs. One that the API server refuses stops no other. */
async function restoreObjects(kube: Kube, file: string, served: readonly Resource[]) {
  const resources = new Map(served.map((resource) => [`${resource.group} ${resource.kind}`, resource]));
  const result: { created: number; failures: string[] } = { created: 0, failures: [] };
  for await (const object of readBackup(file)) {
    if (object.kind === CRDS.kind || isMonolith(object)) continue;
    const [group, version = ''] = object.apiVersion.split('/');
    const resource = resources.get(`${group} ${object.kind}`);
    try {
      if (!resource) throw new UserError('its kind is not served');
      if (await createIfMissing(kube, { ...resource, version }, object)) result.created++;
    } catch (error) {
      if (!(error instanceof ApiError || error instanceof UserError)) throw error;
      result.failures.push(`${object.kind} ${object.metadata.name}: ${error.message}`);
    }
  }
  return result;
}

/** Waits until API discovery lists every named CRD, and returns the result of that discovery. */
async function waitUntilServed(
  kube: Kube,
  crdNames: readonly string[],
  timeoutMs: number,
): Promise<readonly Resource[]> {
  let served: readonly Resource[] = [];
  const missing = () => crdNames.filter((name) => !served.some((resource) => crdNameOf(resource) === name));
  const isServed = async () => {
    served = await kube.discoverAll();
    return missing().length === 0;
  };
  if (await poll(timeoutMs, isServed)) return served;
  throw new UserError(`The API server does not serve ${listOf(missing())} yet. Run this again.`);
}

/** Resolves to false if the object already exists. */
async function createIfMissing(kube: Kube, resource: Resource<KubeObject>, object: KubeObject): Promise<boolean> {
  try {
    await kube.metadata(resource).create(object, { namespace: object.metadata.namespace });
    return true;
  } catch (error) {
    if (hasStatus(error, 409)) return false;
    throw error;
  }
}

/** Yields the objects of a backup, ready to be created. Backups of xfam 0.1 still contain owner references. */
async function* readBackup(file: string): AsyncGenerator<KubeObject> {
  let number = 0;
  try {
    for await (const line of (await open(file)).readLines()) {
      number++;
      if (line.trim() === '') continue;
      const object = SavedObject.parse(parseJson(line.trim()));
      if (isRestorable(object)) yield withoutClusterIdentity(object);
    }
  } catch (error) {
    // A parser's message quotes its input, which may contain a secret.
    const cause = number > 0 ? `line ${number} is not a Kubernetes object in JSON` : messageOf(error);
    throw new UserError(`The backup ${file} cannot be read: ${cause}.`);
  }
}

function isMonolith({ apiVersion, kind }: KubeObject): boolean {
  return apiVersion === apiVersionOf(PROVIDERS) && kind === PROVIDERS.kind;
}
