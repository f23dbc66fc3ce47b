// The record of what was applied to an object. From metadata alone, it tells unchanged from changed and tampered with.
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

export function appliedOf(live: KubeObject): Applied | undefined {
  const [content, additions, generation] = annotationOf(live, APPLIED)?.split('/') ?? [];
  return content === undefined || additions === undefined
    ? undefined
    : { content, additions, generation: Number(generation) };
}

export function isTamperedWith(live: KubeObject): boolean {
  const applied = appliedOf(live);
  return applied !== undefined && applied.generation !== live.metadata.generation;
}

/** Whether `live` is known to be this object of a package. False also where Crossplane installed it. */
export function isUpToDate(live: KubeObject | undefined, object: { readonly hash: string }): boolean {
  return live !== undefined && appliedOf(live)?.content === object.hash && !isTamperedWith(live);
}
