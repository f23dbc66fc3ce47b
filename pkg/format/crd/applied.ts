// The `applied` annotation records what xfam last wrote to an object. With it, metadata alone shows whether the object
// is current, outdated or edited by someone else.
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { annotationOf, APPLIED } from '../../../apis/metadata.ts';

export interface Applied {
  /** The hash of the object in its package. */
  readonly content: string;
  /** The hash of what xfam added, such as the address of a webhook. */
  readonly additions: string;
  /** The generation that the write led to. */
  readonly generation: number;
}

export function formatApplied({ content, additions, generation }: Applied): string {
  return `${content}/${additions}/${generation}`;
}

export function parseApplied(live: KubeObject): Applied | undefined {
  const [content, additions, generation] = annotationOf(live, APPLIED)?.split('/') ?? [];
  return content === undefined || additions === undefined
    ? undefined
    : { content, additions, generation: Number(generation) };
}

/** True if someone else has changed the object's spec since xfam wrote it. */
export function isTamperedWith(live: KubeObject): boolean {
  const applied = parseApplied(live);
  return applied !== undefined && applied.generation !== live.metadata.generation;
}

/**
 * True if xfam wrote exactly this packaged object and nobody has changed it since. False if Crossplane installed it.
 */
export function isUpToDate(live: KubeObject | undefined, object: { readonly hash: string }): boolean {
  return live !== undefined && parseApplied(live)?.content === object.hash && !isTamperedWith(live);
}
