// Peak memory and time of loading packages at and past the limits, each in a process of its own.
//   npm run build && npx tsx tools/bench/limits.ts
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { MIB } from '../../pkg/oci/limits.ts';
import type { Descriptor } from '../../pkg/oci/manifest.ts';
import { table } from '../../pkg/util/layout.ts';
import { meta, tarOf, yamlOf } from '../../test/supply/images.ts';
import { TestRegistry } from '../../test/supply/server.ts';
import { run } from '../../test/support/commands.ts';
import { crd } from '../../test/support/packages.ts';

const LOAD = `
  const { openSource } = await import(${JSON.stringify(new URL('../../dist/cmd/source.js', import.meta.url).href)});
  const [image, cacheDir] = process.argv.slice(1);
  const began = performance.now();
  const outcome = await (await openSource({ cacheDir })).load(image).then(() => 'loaded', (error) => error.message);
  const seconds = ((performance.now() - began) / 1000).toFixed(1);
  const peak = /VmHWM:\\s*(\\d+)/.exec(fs.readFileSync('/proc/self/status', 'utf8'))[1] / 1024;
  console.log([seconds, Math.round(peak), outcome.replace(/^Cannot load \\S+ /, '')].join('\\t'));`;

const registry = await new TestRegistry().start();

/** CRDs whose schema has `value`, which is YAML, as its default. */
function crdsWith(amount: number, value: () => string): string[] {
  const text = (index: number) => JSON.stringify(crd(`kind${index}s.acme.io`));
  return Array.from({ length: amount }, (_, index) => text(index).replace('"type":', `"default":${value()},"type":`));
}

const large = () => crdsWith(40, () => `"€${'x'.repeat(2.95 * MIB)}"${' '.repeat(2 * MIB)}`);
const packed = (layer: Buffer) => registry.image([registry.base(layer)]);
const laughs = Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`);

const CASES: Readonly<Record<string, () => Promise<Descriptor>>> = {
  '198 MiB in the largest documents': () => registry.package(meta(), ...large()),
  'the same in zstd, largest window': async () => {
    const input = await tarOf({ 'package.yaml': yamlOf(meta(), ...large()) });
    return packed(execFileSync('zstd', ['-c', '--long=25'], { input }));
  },
  'random bytes, no cache folder': () =>
    registry.package(meta(), ...crdsWith(190, () => `"${randomBytes(0.75 * MIB).toString('base64')}"`)),
  'documents of the most values': () => registry.package(meta(), ...crdsWith(20, () => `[${'{},'.repeat(240_000)}]`)),
  'the most documents': () => registry.package(meta(), ...crdsWith(19_990, () => '1')),
  'too many values': () => registry.package(`[${'{},'.repeat(MIB)}]`),
  'a document of 190 MiB': () => registry.package('x'.repeat(190 * MIB)),
  'a package.yaml of 250 MiB': () => registry.package('#\n'.repeat(125 * MIB)),
  'aliases of aliases': () => registry.package(['a0: &a0 x', ...laughs].join('\n')),
  'a gzip bomb of 8 GiB': async () => packed(Buffer.concat(Array<Buffer>(128).fill(gzipSync(Buffer.alloc(64 * MIB))))),
};

const rows = [['', 'seconds', 'peak MiB', 'outcome']];
for (const [name, build] of Object.entries(CASES)) {
  registry.blobs.clear();
  registry.tags.set('acme/limit:v1', (await build()).digest);
  const folder = mkdtempSync(join(tmpdir(), 'xfam-bench-'));
  const args = [`${registry.host}/acme/limit:v1`, name.includes('no cache folder') ? '' : folder];
  const { stdout, stderr } = await run(process.execPath, ['--input-type=module', '-e', LOAD, ...args]);
  rmSync(folder, { recursive: true });
  rows.push([name, ...(stdout || stderr).trim().split('\t')]);
}
console.log(table(rows));
registry.stop();
