// Lays xfam's labels, annotations and owners over those that others put on the same object.
import { z } from 'zod';
import {
  controllerOf,
  isDeleting,
  ownersOf,
  referenceTo,
  type KubeObject,
  type OwnerReference,
  type StringMap,
} from '../../../apis/kubernetes.ts';
import { annotationOf, jsonAnnotationOf, STATE_PREFIX, stateAnnotations } from '../../../apis/metadata.ts';

/** On a runtime object: the keys of each map that came from xfam, so that one which is no longer wanted can go. */
const RUNTIME_KEYS = `${STATE_PREFIX}runtime-keys`;

const RecordedKeys = z.record(z.string(), z.array(z.string()));

export type Maps = Readonly<Record<string, StringMap | undefined>>;

/** Whether xfam has recorded any keys on the object. */
export function isRecorded(object: KubeObject): boolean {
  return annotationOf(object, RUNTIME_KEYS) !== undefined;
}

/**
 * Merges the `wanted` maps into the `present` ones of `live`, name by name. `annotations` in the result carries the
 * record of what was wanted. An empty map comes out undefined, as the API server would store it.
 */
export function mergeMaps(live: KubeObject | undefined, present: Maps, wanted: Maps): Maps {
  const before = jsonAnnotationOf(live, RUNTIME_KEYS, RecordedKeys) ?? {};
  const merged: Record<string, StringMap> = {};
  const record: Record<string, string[]> = {};
  for (const [name, map = {}] of Object.entries(wanted)) {
    const foreign = Object.entries(present[name] ?? {}).filter(([key]) => !before[name]?.includes(key));
    merged[name] = { ...Object.fromEntries(foreign), ...map };
    if (Object.keys(map).length > 0) record[name] = Object.keys(map).sort();
  }
  if (Object.keys(record).length + Object.keys(before).length > 0) {
    merged['annotations'] = stateAnnotations({ ...merged['annotations'], [RUNTIME_KEYS]: JSON.stringify(record) });
  }
  return Object.fromEntries(Object.entries(merged).filter(([, map]) => Object.keys(map).length > 0));
}

/** The labels and annotations of `live`, with those of a runtime config's template. */
export function mergeMetadata(
  live: KubeObject | undefined,
  template: { readonly labels?: StringMap; readonly annotations?: StringMap } = {},
): { labels?: StringMap; annotations?: StringMap } {
  const present = { labels: live?.metadata.labels, annotations: live?.metadata.annotations };
  const { labels, annotations } = mergeMaps(live, present, {
    labels: template.labels,
    annotations: template.annotations,
  });
  return { labels, annotations };
}

/**
 * The owners of `live` with `controller` in control, in place of any other of its kind. `coOwner` holds the object
 * when the controller goes. It is not added while it is being deleted, when the garbage collector takes it off.
 */
export function controlledBy(
  live: KubeObject | undefined,
  controller: KubeObject,
  coOwner?: KubeObject,
): OwnerReference[] {
  const owners = live ? [...ownersOf(live)] : [];
  const present = live && controllerOf(live);
  const others = owners.filter(({ uid }) => uid !== controller.metadata.uid && uid !== present?.uid);
  const next = present?.uid === controller.metadata.uid ? owners : [referenceTo(controller, true), ...others];
  const kept = !coOwner || isDeleting(coOwner) || next.some(({ uid }) => uid === coOwner.metadata.uid);
  return kept ? next : [...next, referenceTo(coOwner, false)];
}
