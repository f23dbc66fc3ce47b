// Reads and writes the emergency stops.
import { CONFIG_MAPS } from '../../apis/builtin.ts';
import type { Kube } from '../client/kube/api.ts';
import { hasStatus } from '../client/kube/errors.ts';
import { stopKey, STOPS, parseStops, type Stop, type StopTarget } from '../model/runtime/stops.ts';

export async function readStops(kube: Kube, namespace: string): Promise<Stop[]> {
  return parseStops(await kube.objects(CONFIG_MAPS).get(STOPS, { namespace }));
}

/** Adds stops to the ConfigMap. Each has its own key, so that two concurrent commands do not overwrite each other. */
export async function recordStops(kube: Kube, namespace: string, stops: readonly Stop[]): Promise<void> {
  const records = kube.objects(CONFIG_MAPS);
  const data = Object.fromEntries(stops.map((stop) => [stopKey(stop), JSON.stringify(stop, ['since', 'reason'])]));
  try {
    await records.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: STOPS }, data }, { namespace });
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
    await records.patch(STOPS, { data }, { namespace });
  }
}

/** Removes stops from the ConfigMap. */
export async function liftStops(kube: Kube, namespace: string, targets: readonly StopTarget[]): Promise<void> {
  const data = Object.fromEntries(targets.map((target) => [stopKey(target), null]));
  await kube.objects(CONFIG_MAPS).patch(STOPS, { data }, { namespace });
}
