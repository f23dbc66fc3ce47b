// Parses versions and version constraints by Crossplane's rules. npm's range grammar differs from those, so the semver
// library is used only to compare versions.
import SemVer from 'semver/classes/semver.js';

export type Version = SemVer;

export interface Constraint {
  allows(version: Version): boolean;
  /** Set if the constraint allows exactly one version: that version as written, without its build metadata. */
  readonly exact?: string;
}

/** One comparison within a constraint, such as `>=v1.2`. */
interface Term {
  readonly operator: string;
  /** The version in the comparison, with zeros for omitted and wildcard parts. */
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

/** Parses a version such as `v1.2.3`, taking omitted parts as zeros. Returns undefined if the text is not a version. */
export function parseVersion(text: string): Version | undefined {
  const [, major, minor = '0', patch = '0', prerelease = ''] = VERSION.exec(text) ?? [];
  if (major === undefined) return undefined;
  try {
    return new SemVer(`${Number(major)}.${Number(minor)}.${Number(patch)}${prerelease}`);
  } catch {
    return undefined;
  }
}

/**
 * Parses a tag that has a major, a minor and a patch number. Returns undefined for a floating tag, such as `v1` or
 * `latest`.
 */
export function parseReleaseTag(tag: string): Version | undefined {
  return /^v?(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-|$)/.test(tag) ? parseVersion(tag) : undefined;
}

/** Parses a constraint such as `>=v1.2, <v2 || v3`. Returns undefined for other text, including a digest. */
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

/** True if `version` meets `constraint`. False if either does not parse. */
export function satisfies(version: string, constraint: string): boolean {
  const parsed = parseVersion(version);
  return parsed !== undefined && (parseConstraint(constraint)?.allows(parsed) ?? false);
}

/** Sorts tags from the highest version down, leaving out floating tags and those that do not meet `constraint`. */
export function highestFirst(tags: Iterable<string>, constraint?: Constraint): string[] {
  const releases = [...tags].flatMap((tag) => {
    const version = parseReleaseTag(tag);
    return version && (constraint?.allows(version) ?? true) ? [{ tag, version }] : [];
  });
  return releases.sort((a, b) => b.version.compare(a.version) || (a.tag < b.tag ? 1 : -1)).map(({ tag }) => tag);
}

/** Parses one alternative of a constraint: comparisons that must all hold, separated by commas or spaces. */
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

/** True if the version passes every comparison. A prerelease passes only if some comparison names a prerelease. */
function groupAllows(terms: readonly Term[], version: Version): boolean {
  if (version.prerelease.length > 0 && terms.every(({ bound }) => bound.prerelease.length === 0)) return false;
  return terms.every((term) => termAllows(term, version));
}

/**
 * True if the version passes one comparison. Most operators read a lone `*` as 0.0.0, so `>*` allows nearly every
 * version and `^*` nearly none.
 */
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
