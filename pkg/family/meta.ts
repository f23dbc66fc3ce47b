// The meta documents of the packages that xfam makes.
import type { StringMap } from '../../apis/kubernetes.ts';
import { FAMILY_LABEL, RUNTIME } from '../../apis/marks.ts';
import { META_GROUP, type Dependency, type MetaDocument, type PackageMeta } from '../../apis/package-meta.ts';
import type { MetaOverrides } from './spec.ts';

export interface MemberMeta {
  readonly name: string;
  readonly family: string;
  readonly dependencies: readonly Dependency[];
  readonly runs: boolean;
  /** The monolith's meta document, if the source has one. */
  readonly inherited?: PackageMeta;
  readonly overrides?: MetaOverrides;
}

/** The monolith's `spec.controller` is never passed on: Crossplane 1 would run the image that it names. */
export function memberMeta({ name, family, dependencies, runs, inherited, overrides }: MemberMeta): MetaDocument {
  const { [RUNTIME]: _ofMonolith, ...annotations } = { ...inherited?.annotations, ...overrides?.annotations };
  const crossplane = overrides?.crossplane ?? inherited?.crossplaneConstraint;
  const capabilities = overrides?.capabilities ?? inherited?.capabilities ?? [];
  return {
    apiVersion: `${META_GROUP}/v1`,
    kind: 'Provider',
    metadata: {
      name,
      labels: { ...inherited?.labels, ...overrides?.labels, [FAMILY_LABEL]: family },
      annotations: unlessEmpty({ ...annotations, ...(runs ? {} : { [RUNTIME]: 'none' }) }),
    },
    spec: {
      crossplane: crossplane ? { version: crossplane } : undefined,
      capabilities: unlessEmpty([...capabilities]),
      dependsOn: unlessEmpty(dependencies.map(dependsOn)),
    },
  };
}

/** A bundle has no family label: that would earn it the family's permissions, and it has no use for them. */
export function bundleMeta(
  name: string,
  kind: 'Provider' | 'Configuration',
  dependencies: readonly Dependency[],
): MetaDocument {
  return {
    apiVersion: `${META_GROUP}/v1`,
    kind,
    metadata: { name, annotations: kind === 'Provider' ? { [RUNTIME]: 'none' } : undefined },
    spec: { dependsOn: dependencies.map(dependsOn) },
  };
}

/** Uses the older keys where it can, since every Crossplane release reads those. */
function dependsOn({ apiVersion, kind, package: repository, constraint: version }: Dependency) {
  return apiVersion
    ? { apiVersion, kind, package: repository, version }
    : { [kind.toLowerCase()]: repository, version };
}

function unlessEmpty<T extends StringMap | unknown[]>(value: T): T | undefined {
  return Object.keys(value).length > 0 ? value : undefined;
}
