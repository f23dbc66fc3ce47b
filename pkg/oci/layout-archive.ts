// A layout as one tar file, to carry across an air gap.
import { createWriteStream } from 'node:fs';
import { readdir, rename, rm, stat } from 'node:fs/promises';
import { join, sep } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { attempt, type ImageTarget } from './artifact.ts';
import { filesIn, INDEX, isBlobPath, Layout, LayoutFolder, MARKER } from './layout.ts';
import type { Spool } from './spool.ts';
import { filesOfTar, writeTar, type TarFile } from './tar.ts';

/** A folder or an archive, to read from. */
export function openLayout(path: string, spool: Spool): Promise<Layout> {
  return attempt('read', path, async () => {
    if ((await stat(path)).isDirectory()) return Layout.read(filesIn(path));
    const files = await filesOfTar(path, spool);
    return Layout.read((name) => Promise.resolve(files.get(name)));
  });
}

/**
 * Lets `work` add to the archive at `path`, which need not exist. Content gathers in the folder `<path>.partial`,
 * where a later run finds it again, and the archive is replaced only once it is whole.
 */
export async function intoArchive<T>(
  path: string,
  spool: Spool,
  work: (target: ImageTarget) => Promise<T>,
): Promise<T> {
  const folder = `${path}.partial`;
  const staged = await attempt('write', path, async () => {
    if (await stat(path).catch(() => undefined)) await unpack(path, folder, spool);
    return LayoutFolder.open(folder);
  });
  const result = await work(staged);
  await attempt('write', path, async () => {
    const draft = join(folder, '.archive');
    await pipeline(writeTar(await filesToPack(folder)), createWriteStream(draft));
    await rename(draft, path);
    await rm(folder, { recursive: true });
  });
  return result;
}

async function unpack(path: string, folder: string, spool: Spool): Promise<void> {
  const files = await filesOfTar(path, spool);
  await Layout.read((name) => Promise.resolve(files.get(name)));
  const staged = await LayoutFolder.open(folder);
  await rm(join(folder, INDEX), { force: true });
  for (const [name, content] of files) if (name === INDEX || isBlobPath(name)) await staged.add(name, content);
}

async function filesToPack(folder: string): Promise<TarFile[]> {
  const names = (await readdir(folder, { recursive: true })).map((name) => name.replaceAll(sep, '/'));
  const files: TarFile[] = [];
  for (const name of [MARKER, INDEX, ...names.filter(isBlobPath).sort()]) {
    const content = await filesIn(folder)(name);
    if (content) files.push({ name, content });
  }
  return files;
}
