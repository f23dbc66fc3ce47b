// What the subcommands of `xfam family` share.
import type { BuildContext } from '../pkg/authoring/source/context.ts';
import type { TagChange } from '../pkg/client/oci/publish.ts';
import type { RegistryClient } from '../pkg/client/oci/registry.ts';
import { Spool } from '../pkg/client/oci/spool.ts';
import { groupBy } from '../pkg/util/collections.ts';
import { count } from '../pkg/util/text.ts';
import { openRegistry, type RegistryFlags } from './source.ts';
import { progress } from './terminal.ts';

export interface FamilyFlags extends RegistryFlags {
  readonly output: 'text' | 'json';
}

export interface PublishFlags extends FamilyFlags {
  readonly overwrite?: boolean;
  readonly dryRun?: boolean;
}

export async function withBuildContext<T>(
  flags: RegistryFlags,
  work: (context: BuildContext, registries: RegistryClient) => Promise<T>,
): Promise<T> {
  const source = await openRegistry(flags);
  const warn = (text: string) => progress(`warning: ${text}`);
  return Spool.during((spool) => work({ source, spool, progress, warn }, source)).finally(() => source.close());
}

export function shortDigest(digest: string): string {
  return digest.slice(0, 'sha256:'.length + 12);
}

/** `4 packages: 3 new, 1 unchanged.` */
export function summaryOf(packages: readonly { readonly change: TagChange }[], { dryRun }: PublishFlags): string {
  const tally = [...groupBy(packages, ({ change }) => change)].map(([change, alike]) => `${alike.length} ${change}`);
  return `${count(packages.length, 'package')}: ${tally.join(', ')}.${dryRun ? ' Nothing was written: this is a dry run.' : ''}`;
}
