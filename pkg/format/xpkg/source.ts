// Where controllers and commands get packages from.
import type { PackageMeta } from '../../../apis/package-meta.ts';
import type { PackageContent } from './content.ts';
import type { PullSettings } from './image-configs.ts';

export interface PullOptions {
  /** Names of the package's own pull secrets. */
  readonly pullSecrets?: readonly string[];
  readonly signal?: AbortSignal;
}

export interface LoadOptions extends PullOptions {
  /** The digest that the reference is known to have. With it, cached content needs no registry. */
  readonly digest?: string;
  /** Fail rather than ask a registry. */
  readonly cacheOnly?: boolean;
}

/**
 * Takes references as users and packages write them, and applies ImageConfig rewrites, credentials and signature
 * policies itself. Rejects with a UserError that names the reference and the cause, and never holds a secret.
 */
export interface PackageSource {
  /** The digest that a reference has now. Undefined when the registry says that there is no such image. */
  resolve(reference: string, options?: PullOptions): Promise<string | undefined>;
  /** Every tag of a repository. Empty when the registry says that there is no such repository. */
  tags(repository: string, options?: PullOptions): Promise<string[]>;
  /** The verified content. Calls for one digest share one download. */
  load(reference: string, options?: LoadOptions): Promise<PackageContent>;
  /** The verified meta document alone, which takes much less work than `load`. */
  meta(reference: string, options?: LoadOptions): Promise<{ digest: string; meta: PackageMeta }>;
}

/** Verifies images that are not packages, such as one that a runtime config names. */
export interface ImageVerifier {
  /** The image's digest, once it has passed the signature policy in `settings`. */
  verifyImage(settings: PullSettings, options?: PullOptions): Promise<string>;
}
