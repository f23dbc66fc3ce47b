// What `xfam family` and `xfam diff` share: the flags that say how a package's source is read, and the build context.
import type { Command } from 'commander';
import type { BuildContext } from '../../pkg/authoring/source/context.ts';
import type { RegistryClient } from '../../pkg/client/oci/registry.ts';
import { Spool } from '../../pkg/client/oci/spool.ts';
import { count } from '../../pkg/util/text.ts';
import { listed } from './options.ts';
import { openRegistry, type RegistryFlags } from './registry.ts';
import { withActivityLine, progress } from './terminal.ts';

export async function withBuildContext<T>(
  flags: RegistryFlags,
  work: (context: BuildContext, registries: RegistryClient) => Promise<T>,
): Promise<T> {
  let requests = 0;
  const source = await openRegistry(flags, () => requests++);
  const warn = (text: string) => progress(`warning: ${text}`);
  return withActivityLine(
    () => `Working: ${count(requests, 'request')} to registries`,
    () => Spool.during((spool) => work({ source, spool, progress, warn }, source)),
  ).finally(() => source.close());
}

export interface SourceFlags {
  readonly ignore?: readonly string[];
  readonly conversionWebhook?: boolean;
}

export function withSourceFlags(command: Command): Command {
  // Crossplane's makefiles pass an empty list of patterns.
  const patterns = (text: string, earlier?: readonly string[]) => (text.trim() ? listed(text, earlier) : earlier);
  return command
    .option('--ignore <patterns>', 'files to leave out, relative to the folder that is read; * ? [a-z] match', patterns)
    .option('--conversion-webhook', 'turn on the conversion webhook of every CRD, as upjet providers need');
}
