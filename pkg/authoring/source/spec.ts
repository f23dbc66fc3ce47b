// The description of what to build, into which both the flags and the family file are converted.
import type { StringMap } from '../../../apis/kubernetes.ts';
import type { MetaDocument } from '../../../apis/package-meta.ts';

/** Every pattern may hold `*`. */
export interface SplitRules {
  /** Service name to the services or API groups that it takes in. */
  readonly merge?: Readonly<Record<string, readonly string[]>>;
  /** Service name to the kinds, plurals or CRD names that move to `<service>-core`. */
  readonly cores?: Readonly<Record<string, readonly string[]>>;
  /** The services to publish. Absent means all. */
  readonly services?: readonly string[];
  readonly exclude?: readonly string[];
}

/** In a registry, or on disk. */
export interface PackageLocation {
  readonly kind: 'image' | 'path';
  readonly name: string;
  /** A folder that the path must not lead out of. */
  readonly root?: string;
}

export type RuntimeSource = { readonly platforms?: readonly string[] } & (
  | { readonly kind: 'none' }
  /** Each location has images for different platforms. For a family, each holds `{service}`. */
  | { readonly kind: 'images'; readonly locations: readonly PackageLocation[] }
  /** `base` is an image, or `scratch`. */
  | { readonly kind: 'binaries'; readonly folder: string; readonly base: PackageLocation }
);

/** Added to a meta document. `{service}` in a label's or an annotation's value stands for the service. */
export interface MetaOverrides {
  readonly labels?: StringMap;
  readonly annotations?: StringMap;
  readonly crossplane?: string;
  readonly capabilities?: readonly string[];
  readonly dependsOn?: NonNullable<MetaDocument['spec']>['dependsOn'];
}

/** A breaking change that the authors know of. */
export interface Acceptance {
  /** The name of a CRD or XRD, or a glob. */
  readonly crd: string;
  /** Covers the fields within it too. Absent means every change. */
  readonly field?: string;
  readonly reason: string;
}

export interface SourceSpec {
  /** A published package, an .xpkg file, an OCI layout, a YAML stream or a folder. */
  readonly source: PackageLocation;
  /** Patterns of files to leave out, relative to the source folder and to the examples folder. */
  readonly ignore?: readonly string[];
  /** The files that this spec was read from, which are no content. */
  readonly specFiles?: readonly string[];
  /** A folder, or false for none. Absent means those that the source image has. */
  readonly examples?: string | false;
  readonly conversionWebhook?: boolean;
}

interface CommonSpec extends SourceSpec {
  readonly runtime?: RuntimeSource;
  readonly meta?: MetaOverrides;
  readonly accept?: readonly Acceptance[];
}

export interface FamilySpec extends CommonSpec {
  readonly kind: 'family';
  /** Such as `host/org/provider-aws-{service}:v1.21.0`. */
  readonly to: string;
  /** The last path segment of the config provider, and the value of the family label. */
  readonly configName?: string;
  /** What services accept of the config provider: `exact`, or a constraint. By default, their own version or later. */
  readonly configConstraint?: string;
  readonly rules: SplitRules;
  /** Overrides for single services, applied after `meta`. */
  readonly serviceMeta?: Readonly<Record<string, MetaOverrides>>;
  /** Meta-providers to publish beside the members: last path segment to services. */
  readonly bundles?: Readonly<Record<string, readonly string[]>>;
}

export interface SinglePackageSpec extends CommonSpec {
  readonly kind: 'package';
  /** The reference to publish to. Until the user gives one, it is only the package's name. */
  readonly to: string;
  readonly metaDocument: MetaDocument;
  /** Its crossplane.yaml holds objects too, and so is read with the rest. */
  readonly hasInlineObjects?: boolean;
}

export type BuildSpec = FamilySpec | SinglePackageSpec;
