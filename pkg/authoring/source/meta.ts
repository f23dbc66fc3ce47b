// The meta documents of the packages that xfam makes.
import type { StringMap } from '../../../apis/kubernetes.ts';
import { FAMILY_LABEL, RUNTIME } from '../../../apis/metadata.ts';
import { META_GROUP, type Dependency, type MetaDocument, type PackageMeta } from '../../../apis/package-meta.ts';
import type { MetaOverrides } from './spec.ts';
import { fillTemplate } from '../../format/family/template.ts';

export interface MemberMeta {
  readonly name: string;
  readonly family: string;
  readonly service: string;
  readonly dependencies: readonly Dependency[];
  /** The monolith's meta document, if the source has one. */
  readonly inherited?: PackageMeta;
  /** The later win. */
  readonly overrides: readonly (MetaOverrides | undefined)[];
}

export function emptyMeta(name: string, kind: MetaDocument['kind']): MetaDocument {
  return { apiVersion: `${META_GROUP}/v1`, kind, metadata: { name }, spec: {} };
}

/** The monolith's `spec.controller` is never passed on: Crossplane 1 would run the image that it names. */
export function memberMeta({ name, family, service, dependencies, inherited, overrides }: MemberMeta): MetaDocument {
  const { labels, annotations, crossplaneConstraint: crossplane, capabilities } = inherited ?? {};
  return withOverrides(emptyMeta(name, 'Provider'), [
    withoutRuntimeMark({ labels, annotations, crossplane, capabilities, dependsOn: dependencies.map(dependsOn) }),
    ...overrides.map((it) => it && withoutRuntimeMark(forService(it, service))),
    { labels: { [FAMILY_LABEL]: family } },
  ]);
}

/** Whether a member has a runtime follows from what it is built with. */
function withoutRuntimeMark(overrides: MetaOverrides): MetaOverrides {
  const { [RUNTIME]: _mark, ...annotations } = overrides.annotations ?? {};
  return { ...overrides, annotations };
}

function forService(overrides: MetaOverrides, service: string): MetaOverrides {
  const fill = (map: StringMap = {}) =>
    Object.fromEntries(Object.entries(map).map(([key, value]) => [key, fillTemplate(value, service)]));
  return { ...overrides, labels: fill(overrides.labels), annotations: fill(overrides.annotations) };
}

/** Labels, annotations and dependencies add up. The rest is replaced. */
export function withOverrides(meta: MetaDocument, all: readonly (MetaOverrides | undefined)[]): MetaDocument {
  return all
    .filter((overrides) => overrides !== undefined)
    .reduce<MetaDocument>(
      ({ metadata, spec, ...type }, { labels, annotations, crossplane, capabilities, dependsOn: added }) => ({
        ...type,
        metadata: {
          ...metadata,
          labels: unlessEmpty({ ...metadata.labels, ...labels }),
          annotations: unlessEmpty({ ...metadata.annotations, ...annotations }),
        },
        spec: {
          ...spec,
          crossplane: crossplane ? { version: crossplane } : spec?.crossplane,
          capabilities: capabilities ? unlessEmpty([...capabilities]) : spec?.capabilities,
          dependsOn: unlessEmpty([...(spec?.dependsOn ?? []), ...(added ?? [])]),
        },
      }),
      meta,
    );
}

/** Tells xfam to give a Provider no Deployment. */
export function withoutRuntime(meta: MetaDocument): MetaDocument {
  return meta.kind === 'Provider' ? withOverrides(meta, [{ annotations: { [RUNTIME]: 'none' } }]) : meta;
}

/** Uses the older keys where it can, since every Crossplane release reads those. */
export function dependsOn({ apiVersion, kind, package: repository, constraint: version }: Dependency) {
  return apiVersion
    ? { apiVersion, kind, package: repository, version }
    : { [kind.toLowerCase()]: repository, version };
}

function unlessEmpty<T extends StringMap | unknown[]>(value: T): T | undefined {
  return Object.keys(value).length > 0 ? value : undefined;
}
