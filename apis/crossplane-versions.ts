// What differs between the versions of Crossplane. docs/reference/crossplane-versions.md is generated from this table.

export interface CrossplaneTraits {
  /** The oldest minor version that has these traits. They last until the next row's. */
  readonly since: string;
  /** Whether xfam may write to the cluster. Before 1.14 a package cannot be paused, and runtime configs do not exist. */
  readonly isSupported: boolean;
  /** Whether xfam can take Providers over while this Crossplane runs. */
  readonly allowsHandover: boolean;
  /** The registry of a package reference that names none. Undefined where such a reference is invalid. */
  readonly defaultRegistry: string | undefined;
  /** The newest API version at which Functions are served. */
  readonly functionVersion: 'v1beta1' | 'v1';
  /** Whether a Lock entry names its package's kind in `type`, or in `apiVersion` and `kind`. */
  readonly lockKindField: 'type' | 'kind';
  /** Whether ControllerConfigs, and `spec.controller` in a package's meta document, are honoured. */
  readonly hasControllerConfigs: boolean;
  /** Whose name is in the label `pkg.crossplane.io/provider`, by which Deployments and Services select pods. */
  readonly selectorName: 'package meta' | 'Provider';
  /** The type of the condition from which Crossplane reads a revision's health. */
  readonly revisionHealthCondition: 'Healthy' | 'RevisionHealthy';
  /** Whether every change to a package's spec makes a new revision, and so a new ServiceAccount name. */
  readonly hasRevisionPerGeneration: boolean;
}

const OLDEST: CrossplaneTraits = {
  since: '1.0',
  isSupported: false,
  allowsHandover: false,
  defaultRegistry: 'index.docker.io',
  functionVersion: 'v1beta1',
  lockKindField: 'type',
  hasControllerConfigs: true,
  selectorName: 'package meta',
  revisionHealthCondition: 'Healthy',
  hasRevisionPerGeneration: false,
};

/** Each row lists only what changed in that version. */
const CHANGES: readonly (Partial<CrossplaneTraits> & Pick<CrossplaneTraits, 'since'>)[] = [
  { since: '1.14', isSupported: true },
  { since: '1.15', defaultRegistry: 'xpkg.upbound.io' },
  { since: '1.17', functionVersion: 'v1' },
  { since: '1.19', lockKindField: 'kind' },
  { since: '1.20', allowsHandover: true, defaultRegistry: 'xpkg.crossplane.io' },
  {
    since: '2.0',
    defaultRegistry: undefined,
    hasControllerConfigs: false,
    selectorName: 'Provider',
    revisionHealthCondition: 'RevisionHealthy',
  },
  { since: '2.4', hasRevisionPerGeneration: true },
];

/** Oldest first. */
export const CROSSPLANE_VERSIONS: readonly CrossplaneTraits[] = CHANGES.reduce(
  (rows, change) => [...rows, { ...OLDEST, ...rows.at(-1), ...change }],
  [OLDEST],
);

/** The newest minor version that xfam has been run against. */
export const NEWEST_TESTED_CROSSPLANE = '2.4';

/** `version` is such as `v1.20.4-up.1`. A pre-release has the traits of its release. */
export function crossplaneTraits(version: string): CrossplaneTraits {
  return CROSSPLANE_VERSIONS.findLast(({ since }) => compareMinorVersions(version, since) >= 0) ?? OLDEST;
}

/** The oldest minor version that has a trait, for messages. */
export function oldestCrossplaneThat(trait: 'isSupported' | 'allowsHandover'): string | undefined {
  return CROSSPLANE_VERSIONS.find((row) => row[trait])?.since;
}

/** Why xfam writes nothing under a Crossplane whose traits lack `isSupported`. */
export function unsupportedCrossplaneMessage(version = 'an older version'): string {
  const oldest = oldestCrossplaneThat('isSupported');
  return `xfam changes nothing in this cluster: it needs Crossplane ${oldest} or later, and the cluster runs ${version}, which cannot pause a package. Upgrade Crossplane.`;
}

/** What to tell the user about a Crossplane that is newer than any that xfam was tested with. */
export function untestedCrossplaneNote(version: string | undefined): string | undefined {
  if (version === undefined || compareMinorVersions(version, NEWEST_TESTED_CROSSPLANE) <= 0) return undefined;
  return `Crossplane ${version} is newer than ${NEWEST_TESTED_CROSSPLANE}, the newest version that this xfam was tested with. xfam treats it like ${NEWEST_TESTED_CROSSPLANE}. Look for a newer xfam.`;
}

function compareMinorVersions(a: string, b: string): number {
  const parse = (version: string) => version.replace(/^v/, '').split('.', 2).map(Number);
  const [[majorA = 0, minorA = 0], [majorB = 0, minorB = 0]] = [parse(a), parse(b)];
  return majorA - majorB || minorA - minorB;
}
