// Merges xfam's labels, annotations and ownerReferences with those that other tools put on the same object.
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
import { annotationOf, parseJsonAnnotation, STATE_PREFIX, stateAnnotations } from '../../../apis/metadata.ts';

/** Annotation on a runtime object: which label and annotation keys xfam wrote, so that it can remove them later. */
const RUNTIME_KEYS = `${STATE_PREFIX}runtime-keys`;

const RecordedKeys = z.record(z.string(), z.array(z.string()));

export type Maps = Readonly<Record<string, StringMap | undefined>>;

/** Whether xfam has recorded on the object which labels and annotations it wrote. */
export function hasRecordedKeys(object: KubeObject): boolean {
  return annotationOf(object, RUNTIME_KEYS) !== undefined;
}

/**
 * Merges each `wanted` map, such as the labels, into the `present` map of the same name. Keys that xfam wrote earlier
 * and no longer wants are removed. The resulting `annotations` record the wanted keys. An empty map comes out
 * undefined, as the API server would store it.
 */
export function mergeMaps(live: KubeObject | undefined, present: Maps, wanted: Maps): Maps {
  const before = parseJsonAnnotation(live, RUNTIME_KEYS, RecordedKeys) ?? {};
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

/** The labels and annotations of `live`, merged with those of a runtime config's template. */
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
 * The ownerReferences of `live`, with `controller` replacing the present controller. `coOwner` is added as a second
 * owner, so that the object outlives the controller. A `coOwner` that is being deleted is not added, as the garbage
 * collector would remove the reference again.
 */
export function ownersWithController(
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
