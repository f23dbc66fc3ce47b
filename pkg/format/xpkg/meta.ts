// Parses a package's meta document, in any of its versions, into one internal form.
import type { z } from 'zod';
import { PKG_GROUP } from '../../../apis/kind.ts';
import {
  META_GROUP,
  MetaDocument,
  MetaKind,
  type Dependency,
  type DependsOn,
  type PackageMeta,
} from '../../../apis/package-meta.ts';
import { ContentError, excerpt, shaped } from '../../client/oci/errors.ts';

const VERSIONS: Readonly<Record<MetaKind, readonly string[]>> = {
  Provider: ['v1', 'v1alpha1'],
  Configuration: ['v1', 'v1alpha1'],
  Function: ['v1', 'v1beta1'],
};

/** Parses a meta document. `subject` names the document in errors. */
export function parseMeta(value: unknown, subject: string): PackageMeta {
  const { apiVersion, kind, metadata, spec } = shaped(MetaDocument, value, subject);
  if (!VERSIONS[kind].some((version) => apiVersion === `${META_GROUP}/${version}`)) {
    throw new ContentError(`${subject} has the unknown apiVersion ${excerpt(apiVersion)}`);
  }
  return {
    kind,
    name: metadata.name,
    labels: metadata.labels ?? {},
    annotations: metadata.annotations ?? {},
    crossplaneConstraint: spec?.crossplane?.version ?? undefined,
    dependencies: (spec?.dependsOn ?? []).map((entry, index) =>
      parseDependency(entry, `dependsOn[${index}] of ${subject}`),
    ),
    capabilities: spec?.capabilities ?? (kind === 'Function' ? ['composition'] : []),
    ...(spec?.controller?.image && { controllerImage: spec.controller.image }),
    ...(spec?.controller?.permissionRequests?.length && { requestsPermissions: true }),
  };
}

/** Parses one entry of `dependsOn`. `apiVersion`, `kind` and `package` take precedence over the deprecated keys. */
function parseDependency(entry: z.infer<typeof DependsOn>, subject: string): Dependency {
  const constraint = entry.version;
  if (entry.apiVersion && entry.kind && entry.package) {
    const kind = MetaKind.safeParse(entry.kind).data;
    if (kind && entry.apiVersion.startsWith(`${PKG_GROUP}/`)) {
      return { kind, package: entry.package, constraint, apiVersion: entry.apiVersion };
    }
    throw new ContentError(
      `${subject} names ${excerpt(`${entry.apiVersion} ${entry.kind}`)}, which is no package type`,
    );
  }
  if (entry.configuration) return { kind: 'Configuration', package: entry.configuration, constraint };
  if (entry.provider) return { kind: 'Provider', package: entry.provider, constraint };
  if (entry.function) return { kind: 'Function', package: entry.function, constraint };
  throw new ContentError(
    `${subject} needs apiVersion, kind and package, or one of configuration, provider and function`,
  );
}
