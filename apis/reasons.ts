// The reasons of a package's Ready condition. This table also gives `xfam status` its advice, and the docs.

/**
 * - `ready`: nothing is left to do.
 * - `progressing`: on its way, and expected to arrive.
 * - `waiting`: something outside xfam is missing; xfam goes on by itself once it is there.
 * - `stalled`: someone has to change something.
 */
export type Stage = 'ready' | 'progressing' | 'waiting' | 'stalled';

export const REASONS = {
  Available: {
    stage: 'ready',
    meaning: "The package's CRDs are served, and its Deployment is available and has its permissions.",
    next: '',
  },
  Staged: {
    stage: 'ready',
    meaning: "Under the Manual policy, the package's current revision is not active.",
    next: "Set the revision's desiredState to Active, or revisionActivationPolicy to Automatic.",
  },
  Installing: { stage: 'progressing', meaning: 'The package is being fetched, checked or written.', next: 'Wait.' },
  WaitingForDependencies: {
    stage: 'progressing',
    meaning: 'A dependency of the package is not in place yet.',
    next: 'Look at the dependency that the message names.',
  },
  WaitingForRollout: {
    stage: 'progressing',
    meaning:
      "The family is upgraded in steps, and this Provider's step has not come yet. The old revision keeps running.",
    next: 'Wait.',
  },
  Verifying: {
    stage: 'progressing',
    meaning: "The new pod is on trial: xfam checks that the provider's resources stay Synced.",
    next: 'Wait.',
  },
  RuntimeUnavailable: {
    stage: 'progressing',
    meaning: "The provider's Deployment is not available.",
    next: "Read the pod's events and log, and check its runtime config.",
  },
  PackageUnavailable: {
    stage: 'waiting',
    meaning: 'The image cannot be fetched, or is no valid package.',
    next: 'Check spec.package, the pull secrets and the registry. xfam keeps trying.',
  },
  VerificationFailed: {
    stage: 'waiting',
    meaning: "The image does not meet an ImageConfig's signature policy.",
    next: 'Sign the image, or correct the ImageConfig.',
  },
  DependencyUnavailable: {
    stage: 'waiting',
    meaning: "A dependency's registry cannot be asked.",
    next: 'Check that registry and its credentials. xfam keeps trying.',
  },
  WaitingForActivationRule: {
    stage: 'waiting',
    meaning: 'An ActivationRule holds the revision back, or has scaled its runtime to zero.',
    next: 'Meet the requirement that the message names, or delete the rule.',
  },
  PermissionsMissing: {
    stage: 'waiting',
    meaning: "The provider's roles or bindings are not in place, or the provider is outside its family's role.",
    next: 'Check that the RBAC manager runs and has its permissions, or create the PackageAlias that the message names.',
  },
  WriteFailed: {
    stage: 'waiting',
    meaning: 'The API server refused or failed a write.',
    next: "Act on the API server's message. xfam keeps trying.",
  },
  Stopped: {
    stage: 'waiting',
    meaning: "xfam stop has scaled the provider's Deployment to zero.",
    next: 'Run xfam resume.',
  },
  Paused: {
    stage: 'waiting',
    meaning: 'The package or its revision has the annotation xfam.dev/paused or crossplane.io/paused.',
    next: 'Remove the annotation.',
  },
  DeletionWaiting: {
    stage: 'waiting',
    meaning: 'The package was deleted, but its CRDs hold objects.',
    next: 'If this was a mistake, annotate it with xfam.dev/undelete=true. To go on, install a package that takes the CRDs over, set xfam.dev/on-delete to Orphan or Delete, or delete the objects.',
  },
  IncompatibleCrossplane: {
    stage: 'stalled',
    meaning: 'The package asks for another version of Crossplane.',
    next: 'Choose another version, or set ignoreCrossplaneConstraints.',
  },
  MemoryLimitReached: {
    stage: 'stalled',
    meaning: "xfam's memory limit has no room for the package. What is installed keeps running.",
    next: "Raise resources.limits.memory in xfam's Helm values, or remove packages.",
  },
  UpgradeHeld: {
    stage: 'stalled',
    meaning:
      'The new revision would be refused, would not start, or would break stored objects. The old revision keeps running.',
    next: 'Fix what the message names, or undo the change that is held.',
  },
  RolledBack: {
    stage: 'stalled',
    meaning:
      'The new runtime crashed, did not become available or broke resources, so the previous revision runs again.',
    next: 'Revert the change, choose another version, or delete the failed revision to try it again.',
  },
  RolloutHalted: {
    stage: 'stalled',
    meaning: 'Another Provider of the same family failed at the same version. The old revision keeps running.',
    next: 'Revert the change for the whole family, or choose another version for it.',
  },
  UpgradeFailed: {
    stage: 'stalled',
    meaning: 'The new runtime failed its trial, and going back would lose or break stored objects.',
    next: 'Fix the cause that the message names, or move on to a release that mends it.',
  },
  DependencyConflict: {
    stage: 'stalled',
    meaning: 'No set of versions meets every constraint.',
    next: 'Change one of the packages that the message names.',
  },
  DependencyCycle: {
    stage: 'stalled',
    meaning: 'The package depends on itself, through other packages.',
    next: 'Choose a version without the cycle, or set skipDependencyResolution on one member.',
  },
  DuplicatePackage: {
    stage: 'stalled',
    meaning: 'Another Provider or Configuration installs the same package.',
    next: 'Keep one of the two. xfam doctor says which can be deleted without a loss.',
  },
  OwnershipConflict: {
    stage: 'stalled',
    meaning: "Something else controls one of the package's objects, or has the name of one of its kinds.",
    next: 'If this package was installed by mistake, remove it again. To move off a monolith, run xfam migrate. To replace the other package, delete or deactivate that one.',
  },
  CRDTerminating: {
    stage: 'stalled',
    meaning:
      "One of the package's CRDs is being deleted. A running provider would delete the external resources of that CRD's objects.",
    next: 'Save the objects, then remove their finalizers so that the CRD can go. xfam then installs it again.',
  },
  RuntimeMisconfigured: {
    stage: 'stalled',
    meaning: "The provider's Deployment cannot be built.",
    next: 'Create or correct the DeploymentRuntimeConfig that the message names.',
  },
} as const satisfies Record<string, { stage: Stage; meaning: string; next: string }>;

export type Reason = keyof typeof REASONS;

export function isReason(text: string | undefined): text is Reason {
  return text !== undefined && Object.hasOwn(REASONS, text);
}

/** Why a package is not simply available. */
export interface Problem {
  readonly reason: Reason;
  readonly message: string;
}
