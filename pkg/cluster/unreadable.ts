// Handles packages and revisions that cannot be parsed. Leaving one out of the cache would look like its deletion, so a
// minimal stand-in is cached in its place.
import { z } from 'zod';
import { Conditions } from '../../apis/conditions.ts';
import type { KubeObject, Resource } from '../../apis/kubernetes.ts';
import { annotationOf, STATE_PREFIX } from '../../apis/metadata.ts';
import { isPackageKind, isRevisionKind } from '../../apis/package-kinds.ts';
import type { Package } from '../../apis/package.ts';
import type { Problem } from '../../apis/reasons.ts';
import type { Revision } from '../../apis/revision.ts';
import { describeIssues } from '../client/kube/client.ts';

const Essentials = z.object({
  package: z.string().catch(''),
  image: z.string().catch(''),
  desiredState: z.string().catch(''),
  revision: z.int().catch(0),
});

/** Annotation on a stand-in that holds the parse error. It is never written to the cluster. */
const UNREADABLE = `${STATE_PREFIX}unreadable`;

/** Wraps a package or revision resource so that parsing an invalid object gives a stand-in and does not throw. */
export function withStandIns<T extends KubeObject>(resource: Resource<T>): Resource<T> {
  const { kind, parse } = resource;
  if (!parse || !(isPackageKind(kind) || isRevisionKind(kind))) return resource;
  return {
    ...resource,
    parse(raw) {
      try {
        return parse(raw);
      } catch (error) {
        const { apiVersion, metadata, spec = {}, status } = raw as KubeObject & { spec?: unknown; status?: unknown };
        const annotations = { ...metadata.annotations, [UNREADABLE]: describeIssues(error) };
        const conditions = z.object({ conditions: Conditions }).safeParse(status).data;
        return parse({
          apiVersion,
          kind,
          metadata: { ...metadata, annotations },
          spec: Essentials.parse(spec),
          status: conditions,
        });
      }
    },
  };
}

/** Returns a problem if one of `objects` is a stand-in. */
export function unreadableProblem(objects: readonly (Package | Revision | undefined)[]): Problem | undefined {
  const object = objects.find((one) => annotationOf(one, UNREADABLE) !== undefined);
  const message = `${object?.kind} ${object?.metadata.name} cannot be read (${annotationOf(object, UNREADABLE)}), so all stays as it is. Correct it.`;
  return object && { reason: 'PackageUnavailable', message };
}
