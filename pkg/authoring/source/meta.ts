// The meta documents of the packages that xfam makes.
import type { StringMap } from '../../../apis/kubernetes.ts';
import { FAMILY_LABEL, RUNTIME } from '../../../apis/metadata.ts';
import { META_GROUP, type Dependency, type MetaDocument, type PackageMeta } from '../../../apis/package-meta.ts';
import { fillTemplate } from '../../format/family/template.ts';
import type { MetaOverrides } from './spec.ts';

export interface MemberMeta {
  readonly name: string;
  readonly family: string;
  readonly service: string;
  readonly dependencies: readonly Dependency[];
  /** The monolith's meta document, if the source has one. */
  readonly inherited?: PackageMeta;
  /** Applied in order, so later overrides win. */
  readonly overrides: readonly (MetaOverrides | undefined)[];
}

export function emptyMeta(name: string, kind: MetaDocument['kind']): MetaDocument {
  return { apiVersion: `${META_GROUP}/v1`, kind, metadata: { name }, spec: {} };
}

/**
 * The meta document of one family member. The monolith's `spec.controller` is not inherited, because Crossplane 1 would
 * run the image that it names.
 */
export function memberMeta({ name, family, service, dependencies, inherited, overrides }: MemberMeta): MetaDocument {
  const { labels, annotations, crossplaneConstraint: crossplane, capabilities } = inherited ?? {};
  return withOverrides(emptyMeta(name, 'Provider'), [
    withoutRuntimeMark({ labels, annotations, crossplane, capabilities, dependsOn: dependencies.map(dependsOn) }),
    ...overrides.map((it) => it && withoutRuntimeMark(forService(it, service))),
    { labels: { [FAMILY_LABEL]: family } },
  ]);
}

/** Removes the annotation that says a package has no runtime. For a member, the build decides that. */
function withoutRuntimeMark(overrides: MetaOverrides): MetaOverrides {
  const { [RUNTIME]: _mark, ...annotations } = overrides.annotations ?? {};
  return { ...overrides, annotations };
}

function forService(overrides: MetaOverrides, service: string): MetaOverrides {
  const fill = (map: StringMap = {}) =>
    Object.fromEntries(Object.entries(map).map(([key, value]) => [key, fillTemplate(value, service)]));
  return { ...overrides, labels: fill(overrides.labels), annotations: fill(overrides.annotations) };
}

/**
 * Applies overrides to a meta document in order. Labels, annotations and dependencies are added, and the other fields
 * are replaced.
 */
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

/** Annotates a Provider's meta document so that xfam creates no Deployment for the Provider. */
export function withoutRuntime(meta: MetaDocument): MetaDocument {
  return meta.kind === 'Provider' ? withOverrides(meta, [{ annotations: { [RUNTIME]: 'none' } }]) : meta;
}

/**
 * A dependency as an entry of `dependsOn`. It uses the deprecated keys where it can, since every Crossplane version
 * reads those.
 */
export function dependsOn({ apiVersion, kind, package: repository, constraint: version }: Dependency) {
  return apiVersion
    ? { apiVersion, kind, package: repository, version }
    : { [kind.toLowerCase()]: repository, version };
}

function unlessEmpty<T extends StringMap | unknown[]>(value: T): T | undefined {
  return Object.keys(value).length > 0 ? value : undefined;
}
