// Versions and constraints, read as Crossplane reads them. npm's range grammar differs, so semver only orders.
import SemVer from 'semver/classes/semver.js';

export type Version = SemVer;

export interface Constraint {
  allows(version: Version): boolean;
  /** Set when it allows one version alone: that version as it was written, less its build. */
  readonly exact?: string;
}

interface Term {
  readonly operator: string;
  /** With zeros for what was left open. */
  readonly bound: Version;
  /** How many of major, minor and patch were given as numbers. */
  readonly precision: number;
  readonly written: string;
}

const LONGEST_CONSTRAINT = 4096;
const IDENTIFIERS = String.raw`[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*`;
const SUFFIXES = String.raw`(?:-${IDENTIFIERS})?(?:\+${IDENTIFIERS})?`;
const BOUND = String.raw`v?[0-9xX*]+(?:\.[0-9xX*]+){0,2}${SUFFIXES}`;
const VERSION = new RegExp(String.raw`^v?(\d+)(?:\.(\d+))?(?:\.(\d+))?(-${IDENTIFIERS})?(?:\+${IDENTIFIERS})?$`);
const SPAN = new RegExp(String.raw`(${BOUND}) - (${BOUND})`, 'g');
const TERM = new RegExp(String.raw`^(!=|>=|=>|<=|=<|~>|[=><~^]|) ?(${BOUND})(?:$|(?: ?, ?| )(?!$))`);

/** Undefined for text that is no version. Omitted parts are zeros. */
export function parseVersion(text: string): Version | undefined {
  const [, major, minor = '0', patch = '0', prerelease = ''] = VERSION.exec(text) ?? [];
  if (major === undefined) return undefined;
  try {
    return new SemVer(`${Number(major)}.${Number(minor)}.${Number(patch)}${prerelease}`);
  } catch {
    return undefined;
  }
}

/** The version of a tag that names one release. A floating tag, such as `v1` or `latest`, has none. */
export function releaseVersionOf(tag: string): Version | undefined {
  return /^v?(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-|$)/.test(tag) ? parseVersion(tag) : undefined;
}

/** Undefined for text that is no constraint. A digest is none. */
export function parseConstraint(text: string): Constraint | undefined {
  if (text.length > LONGEST_CONSTRAINT) return undefined;
  const groups = text
    .replace(/[ \t\n\f\r]+/g, ' ')
    .replace(SPAN, '>=$1, <=$2')
    .split('||')
    .map(parseGroup);
  if (!groups.every((group) => group !== undefined)) return undefined;

  const [only, ...others] = groups.flat();
  const isExact = only?.precision === 3 && others.length === 0 && ['', '='].includes(only.operator);
  return {
    allows: (version) => groups.some((group) => groupAllows(group, version)),
    ...(isExact && { exact: only.written.replace(/\+.*/, '') }),
  };
}

/** False too when either side does not parse. */
export function satisfies(version: string, constraint: string): boolean {
  const parsed = parseVersion(version);
  return parsed !== undefined && (parseConstraint(constraint)?.allows(parsed) ?? false);
}

/** The tags that name a release, and meet `constraint` if there is one. */
export function highestFirst(tags: Iterable<string>, constraint?: Constraint): string[] {
  const releases = [...tags].flatMap((tag) => {
    const version = releaseVersionOf(tag);
    return version && (constraint?.allows(version) ?? true) ? [{ tag, version }] : [];
  });
  return releases.sort((a, b) => b.version.compare(a.version) || (a.tag < b.tag ? 1 : -1)).map(({ tag }) => tag);
}

function parseGroup(text: string): Term[] | undefined {
  const terms: Term[] = [];
  let rest = text.replace(/^ | $/g, '');
  do {
    const [matched, operator = '', written = ''] = TERM.exec(rest) ?? [];
    const term = matched === undefined ? undefined : parseTerm(operator, written);
    if (matched === undefined || !term) return undefined;
    terms.push(term);
    rest = rest.slice(matched.length);
  } while (rest !== '');
  return terms;
}

function parseTerm(operator: string, written: string): Term | undefined {
  const [, numbers = '', suffixes = ''] = /^v?([^+-]*)(.*)$/.exec(written) ?? [];
  const parts = numbers.split('.');
  const wildcard = parts.findIndex((part) => /^[xX*]$/.test(part));
  const given = wildcard < 0 ? parts : parts.slice(0, wildcard);
  const bound = parseVersion(`${given.join('.') || '0'}${suffixes}`);
  return bound && { operator, bound, precision: given.length, written };
}

function groupAllows(terms: readonly Term[], version: Version): boolean {
  if (version.prerelease.length > 0 && terms.every(({ bound }) => bound.prerelease.length === 0)) return false;
  return terms.every((term) => termAllows(term, version));
}

/** A lone `*` is 0.0.0 to most operators, which is why `>*` allows nearly everything and `^*` nearly nothing. */
function termAllows({ operator, bound, precision }: Term, version: Version): boolean {
  const order = version.compare(bound);
  const shares = (parts: number) =>
    version.major === bound.major &&
    (parts < 2 || version.minor === bound.minor) &&
    (parts < 3 || version.patch === bound.patch);
  const isPartial = precision === 1 || precision === 2;
  const isWithin = isPartial && shares(precision);
  const isOrigin = !isPartial && bound.major + bound.minor + bound.patch === 0;
  const isNear = order >= 0 && (isOrigin || shares(precision === 1 ? 1 : 2));

  switch (operator) {
    case '!=':
      return isPartial ? !isWithin || (precision === 2 && version.comparePre(bound) !== 0) : order !== 0;
    case '>':
      return order > 0 && !isWithin;
    case '<':
      return order < 0;
    case '>=':
    case '=>':
      return order >= 0;
    case '<=':
    case '=<':
      return order <= 0 || isWithin || (precision === 0 && shares(2));
    case '~':
    case '~>':
      return isNear;
    case '^':
      return order >= 0 && shares(bound.major > 0 || precision === 1 ? 1 : bound.minor > 0 || precision === 2 ? 2 : 3);
    default:
      return precision === 3 ? order === 0 : isNear;
  }
}
