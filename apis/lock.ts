// The Lock: every installed package, with its version and what it depends on.
import { z } from 'zod';
import { Conditions } from './conditions.ts';
import { defineKind, objectSchema, PKG_GROUP } from './kind.ts';
import { MetaKind, type Dependency } from './package-meta.ts';

export const LOCK_NAME = 'lock';

/**
 * The name prefix of a Lock entry that has no revision. Such an entry stops Crossplane from installing a second copy of
 * a Provider that xfam manages.
 */
export const STAND_IN_PREFIX = 'xfam-stand-in-';

const typeFields = {
  apiVersion: z.string().optional(),
  kind: z.string().optional(),
  type: z.enum(['Configuration', 'Provider', 'Function']).nullish().describe('Deprecated for apiVersion and kind.'),
};

export const LockDependency = z.object({ package: z.string(), constraints: z.string(), ...typeFields });
export type LockDependency = z.infer<typeof LockDependency>;

export const LockEntry = z.object({
  name: z.string().describe('The name of the revision.'),
  source: z.string().describe('Its image, without tag and digest.'),
  version: z.string().describe('Its digest if the image has one, else its tag.'),
  dependencies: z.array(LockDependency),
  ...typeFields,
});
export type LockEntry = z.infer<typeof LockEntry>;

export const Lock = objectSchema('Lock', {
  packages: z.array(LockEntry).optional(),
  status: z.object({ conditions: Conditions }).optional(),
}).describe('Lists the installed packages and their dependencies. The manager keeps the only one, named lock.');
export type Lock = z.infer<typeof Lock>;

export const LOCKS = defineKind({ group: PKG_GROUP, version: 'v1beta1', kind: 'Lock', plural: 'locks', schema: Lock });

/** Converts the dependencies of a Lock entry to the form in which a package's meta document declares them. */
export function lockEntryDependencies(entry: LockEntry): Dependency[] {
  return entry.dependencies.map(({ package: repository, constraints, apiVersion, kind, type }) => ({
    kind: MetaKind.safeParse(kind ?? type).data ?? 'Provider',
    package: repository,
    constraint: constraints,
    ...(apiVersion !== undefined && { apiVersion }),
  }));
}

/** Whether xfam added this Lock entry without a revision. See `STAND_IN_PREFIX`. */
export function isStandIn({ name }: LockEntry): boolean {
  return name.startsWith(STAND_IN_PREFIX);
}
