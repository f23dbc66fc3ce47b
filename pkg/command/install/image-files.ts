// Lists the files that xfam adds to its base image. `xfam install`, `npm run release` and the Dockerfile all use it.
import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { rootCertificates } from 'node:tls';
import { fileURLToPath } from 'node:url';
import { z } from 'zod';
import { bytesInFile, bytesOf } from '../../client/oci/spool.ts';
import type { TarFile } from '../../client/oci/tar.ts';
import { UserError } from '../../util/errors.ts';

const Ranges = z.record(z.string(), z.string()).default({});
const PackageJson = z.object({
  name: z.string(),
  version: z.string(),
  license: z.string().optional().catch(undefined),
  dependencies: Ranges,
  peerDependencies: Ranges,
  peerDependenciesMeta: z.record(z.string(), z.object({ optional: z.boolean().optional() })).default({}),
});

export interface NpmPackage extends z.infer<typeof PackageJson> {
  /** Where the package is on this machine. */
  readonly folder: string;
  /** Where the package goes in the image, such as `app/node_modules/zod`. */
  readonly imagePath: string;
}

/** TypeScript sources, source maps, documents other than licences, and binaries for the Bare runtime. */
const UNUSED_FILE = /\.([cm]?ts|map|bare)$|(?<!(licen[cs]e|notice)[^/]*)\.md$/i;

/** The folder of the xfam package that is running: a checkout, or a folder in some `node_modules`. */
export function findPackageRoot(folder = dirname(fileURLToPath(import.meta.url))): string {
  return existsSync(join(folder, 'package.json')) ? folder : findPackageRoot(dirname(folder));
}

/** The compiled code, its production dependencies and Node's root certificates, sorted by path. */
export function listImageFiles(root: string): TarFile[] {
  if (!existsSync(join(root, 'dist'))) throw new UserError(`${root} has no dist folder. Run npm run build there.`);
  const files = [
    ...['package.json', 'LICENSE'].map((name) => tarFile(join(root, name), `app/${name}`)),
    ...listFolder(join(root, 'dist'), 'app/dist'),
    ...listDependencies(root).flatMap(({ folder, imagePath }) => listFolder(folder, imagePath)),
    // A slim base image has no CA store. Credential helpers that are mounted into the pod read this folder.
    { name: 'etc/ssl/certs/node-roots.pem', content: bytesOf(`${rootCertificates.join('\n')}\n`) },
  ];
  return files.filter(({ name }) => !UNUSED_FILE.test(name)).sort((a, b) => (a.name < b.name ? -1 : 1));
}

/**
 * Finds the production dependencies as Node would, and gives each a path in the image. The paths depend only on names
 * and versions, so the image is the same wherever the package manager has put the packages on this machine.
 */
export function listDependencies(root: string): NpmPackage[] {
  const byImagePath = new Map([['app', readPackage(root, 'app')]]);
  // The loop also visits the packages that it adds, breadth first.
  for (const dependent of byImagePath.values()) {
    const { dependencies, peerDependencies, peerDependenciesMeta } = dependent;
    const peers = Object.keys(peerDependencies).filter((name) => !peerDependenciesMeta[name]?.optional);
    for (const name of [...Object.keys(dependencies), ...peers].sort()) {
      const folder = modulePaths(dependent.folder, name, { dirname, join }).find(existsSync);
      if (!folder) throw new UserError(`${dependent.name} needs the npm package ${name}. Install xfam again.`);
      const visible = modulePaths(dependent.imagePath, name, posix).find((path) => byImagePath.has(path));
      const needed = readPackage(folder, `${visible ? dependent.imagePath : 'app'}/node_modules/${name}`);
      if (byImagePath.get(visible ?? '')?.version !== needed.version) byImagePath.set(needed.imagePath, needed);
    }
  }
  return [...byImagePath.values()].slice(1);
}

/** The paths at which Node looks for the package `name` from `folder`, nearest first. */
function modulePaths(folder: string, name: string, path: Pick<typeof posix, 'dirname' | 'join'>): string[] {
  const parent = path.dirname(folder);
  return [path.join(folder, 'node_modules', name), ...(parent === folder ? [] : modulePaths(parent, name, path))];
}

function readPackage(folder: string, imagePath: string): NpmPackage {
  const manifest = PackageJson.parse(JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')));
  return { ...manifest, folder: realpathSync(folder), imagePath };
}

/** Every file below `folder`, named as below `prefix`. Leaves out `node_modules`. */
export function listFolder(folder: string, prefix: string): TarFile[] {
  const entries = readdirSync(folder, { withFileTypes: true }).sort((a, b) => (a.name < b.name ? -1 : 1));
  return entries.flatMap((entry) => {
    const [path, name] = [join(folder, entry.name), `${prefix}/${entry.name}`];
    if (entry.isDirectory()) return entry.name === 'node_modules' ? [] : listFolder(path, name);
    return entry.isFile() ? tarFile(path, name) : [];
  });
}

function tarFile(path: string, name: string): TarFile {
  return { name, content: bytesInFile(path, statSync(path).size) };
}
