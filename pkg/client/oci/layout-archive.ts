// A layout as one tar file, to carry across an air gap.
import { existsSync } from 'node:fs';
import { readdir, rm } from 'node:fs/promises';
import { join, sep } from 'node:path';
import { attempt, type ImageTarget } from './artifact.ts';
import { LayoutFolder } from './layout-folder.ts';
import { filesAt, filesIn, INDEX, isBlobPath, OciLayout, MARKER } from './layout.ts';
import type { Spool } from './spool.ts';
import { filesOfTar, writeTar, type TarFile } from './tar.ts';
import { writeWhole } from './write-whole.ts';

/** A folder or an archive, to read from. */
export function openLayout(path: string, spool: Spool): Promise<OciLayout> {
  return attempt('read', path, async () => OciLayout.read(await filesAt(path, spool)));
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
    if (existsSync(path)) await unpack(path, folder, spool);
    return LayoutFolder.open(folder);
  });
  const result = await work(staged);
  await attempt('write', path, async () => {
    await writeWhole(path, writeTar(await filesToPack(folder)), folder);
    await rm(folder, { recursive: true });
  });
  return result;
}

async function unpack(path: string, folder: string, spool: Spool): Promise<void> {
  const files = await filesOfTar(path, spool);
  await OciLayout.read((name) => Promise.resolve(files.get(name)));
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
