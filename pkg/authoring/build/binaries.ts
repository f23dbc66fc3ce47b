// Finds the binaries of a family in a folder: `<os>_<architecture>/<service>`.
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { attempt } from '../../client/oci/artifact.ts';
import { platformOf } from '../../client/oci/image.ts';
import { filesIn } from '../../client/oci/layout.ts';
import type { Bytes } from '../../client/oci/spool.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import type { BuildContext } from '../source/context.ts';
import { refuseEscape } from '../source/folder.ts';

/** Where a binary goes in its image. */
export const PROGRAM_PATH = 'usr/local/bin/provider';

export interface Binary {
  readonly path: string;
  readonly platform: string;
  readonly content: Bytes;
}

/** The architectures of ELF's machine numbers. */
const MACHINES: Readonly<Record<number, string>> = {
  3: '386',
  21: 'ppc64le',
  22: 's390x',
  40: 'arm',
  62: 'amd64',
  183: 'arm64',
  243: 'riscv64',
};

/**
 * Finds each package's binary for each Linux platform. A binary is named after its service or its package. Folders for
 * other operating systems are ignored.
 */
export async function findBinaries(folder: string, packages: readonly { service: string; name: string }[]) {
  const names = await attempt('read', folder, () => readdir(folder));
  const platformFolders = names.filter((name) => /^linux([_-][a-z0-9]+){1,2}$/.test(name)).sort();
  const found = [];
  for (const { service, name } of packages) {
    const byPlatform = new Map<string, Binary>();
    for (const platformFolder of platformFolders) {
      const [os, architecture, variant] = platformFolder.split(/[_-]/);
      const platform = platformOf({ os, architecture, variant });
      for (const file of [name, service].map((candidate) => join(platformFolder, candidate))) {
        const content = await filesIn(folder)(file);
        if (!content) continue;
        await refuseEscape(folder, join(folder, file));
        byPlatform.set(platform, { path: join(folder, file), platform, content });
      }
    }
    found.push({ service, where: join(folder, platformFolders[0] ?? 'linux_amd64', service), byPlatform });
  }
  return found;
}

/** Throws for a binary that cannot start on its platform, and warns of files that are not Linux executables. */
export async function checkBinaries(
  binaries: readonly Binary[],
  onScratch: boolean,
  context: BuildContext,
): Promise<void> {
  const notExecutable: string[] = [];
  for (const { path, platform, content } of binaries) {
    const head = await readFirstBytes(content);
    const problem = describeWrongBinary(head, platform, onScratch);
    if (problem) throw new UserError(`${path} cannot run on ${platform}: ${problem}.`);
    if (!isElf(head) && (onScratch || !head.toString('latin1').startsWith('#!'))) notExecutable.push(path);
  }
  if (notExecutable.length > 0)
    context.warn(`No Linux executable, so no pod can start from it: ${listOf(notExecutable, 2)}.`);
}

async function readFirstBytes(content: Bytes): Promise<Buffer> {
  for await (const chunk of content.open()) return Buffer.from(chunk.subarray(0, 4096));
  return Buffer.alloc(0);
}

function isElf(head: Buffer): boolean {
  return head.length >= 20 && head.toString('latin1', 0, 4) === '\x7fELF';
}

/** Why a binary that starts with these bytes cannot run on `platform`. Undefined if it may run. */
function describeWrongBinary(head: Buffer, platform: string, onScratch: boolean): string | undefined {
  if (head.length === 0) return 'it is empty';
  if (/^(cffaedfe|cafebabe|4d5a)/.test(head.toString('hex', 0, 4))) return 'it was built for macOS or Windows';
  if (!isElf(head)) return undefined;
  const isBigEndian = head[5] === 2;
  const architecture = MACHINES[isBigEndian ? head.readUInt16BE(18) : head.readUInt16LE(18)];
  if (architecture && architecture !== platform.split('/')[1]) return `it was built for ${architecture}`;
  const loader = /\/lib\w*\/ld[\w.-]*\.so[\d.]*/.exec(head.toString('latin1'))?.[0];
  return onScratch && loader
    ? `it needs ${loader}, so link it statically or choose a base image with a C library`
    : undefined;
}
