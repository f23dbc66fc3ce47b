// The one form in which flags and every version of the family file say what to build.
import type { StringMap } from '../../apis/kubernetes.ts';

/** The config provider's name in rules, in runtime templates and among binaries. */
export const CONFIG = 'config';

/** Every pattern may hold `*`. */
export interface Rules {
  /** Service name to the services or API groups that it takes in. */
  readonly merge?: Readonly<Record<string, readonly string[]>>;
  /** Service name to the kinds, plurals or CRD names that move to `<service>-core`. */
  readonly cores?: Readonly<Record<string, readonly string[]>>;
  /** The services to publish. Absent means all. */
  readonly services?: readonly string[];
  readonly exclude?: readonly string[];
}

export type Runtime =
  | { readonly kind: 'none' }
  /** `template` holds `{service}`. */
  | { readonly kind: 'image'; readonly template: string; readonly platforms?: readonly string[] }
  /** `base` is an image, or `scratch`. */
  | {
      readonly kind: 'binaries';
      readonly folder: string;
      readonly base: string;
      readonly platforms?: readonly string[];
    };

export type Source =
  | { readonly kind: 'image'; readonly reference: string }
  /** An .xpkg file, a YAML stream or a folder, less the paths within it that `ignore` names. */
  | { readonly kind: 'path'; readonly path: string; readonly ignore?: readonly string[] };

/** What every member's meta document gets, over what the source's has. */
export interface MetaOverrides {
  readonly labels?: StringMap;
  readonly annotations?: StringMap;
  readonly crossplane?: string;
  readonly capabilities?: readonly string[];
}

export interface FamilySpec {
  readonly source: Source;
  /** Such as `host/org/provider-aws-{service}:v1.21.0`. */
  readonly to: string;
  /** The last path segment of the config provider, and the value of the family label. */
  readonly configName?: string;
  readonly rules: Rules;
  readonly runtime: Runtime;
  readonly meta?: MetaOverrides;
  /** Meta-providers to publish beside the members: last path segment to services. */
  readonly bundles?: Readonly<Record<string, readonly string[]>>;
}
