// The manager's peak memory on packages at and past the limits. Each case has a control plane of its own. The manager
// installs the packages together, upgrades them together if they became healthy, and is then started again. The chart
// starts it, with the deletion guard and the image's variables, so run this with the Node.js release that the Dockerfile
// names. No control group limits it: --memory-limit only tells it what to refuse.
//   npm run build && npx tsx tools/bench/limits.ts [--memory-limit 384Mi] [WORD...]
import { execFileSync } from 'node:child_process';
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { gzipSync } from 'node:zlib';
import { ACTIVATION_POLICIES } from '../../apis/activation-policy.ts';
import { SECRETS } from '../../apis/builtin.ts';
import { IMAGE_CONFIGS, ImageConfig } from '../../apis/image-config.ts';
import { LOCK_NAME, LOCKS } from '../../apis/lock.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { cosignTag } from '../../pkg/client/oci/attachments.ts';
import type { Descriptor } from '../../pkg/client/oci/manifest.ts';
import { groupBy } from '../../pkg/util/collections.ts';
import { messageOf } from '../../pkg/util/errors.ts';
import { table } from '../../pkg/util/layout.ts';
import { MIB } from '../../pkg/util/limits.ts';
import { mapParallel } from '../../pkg/util/parallel.ts';
import { meta, tarOf, yamlOf } from '../../test/supply/images.ts';
import { TestRegistry } from '../../test/supply/server.ts';
import { envelopeOf } from '../../test/supply/sigstore.ts';
import { ChartRelease } from '../../test/support/chart.ts';
import { installWithGuard } from '../../test/support/guard.ts';
import { crd, packagesIn } from '../../test/support/packages.ts';
import { startTestSandbox, until, type TestSandbox } from '../../test/support/sandbox.ts';
import { cpuSeconds, peakMiB } from './measure.ts';

interface Case {
  /** How many such packages are installed together; 4 unless given. */
  readonly packages?: number;
  /** `group` is the package's API group. `tag` is v1 or v2, and changes every CRD. */
  build(group: string, tag: string): Promise<Descriptor>;
  /** An activation policy selects the first so many kinds of each package, to spare the API server. */
  readonly kinds?: number;
  readonly noCacheFolder?: boolean;
  readonly attested?: boolean;
}

const TIMEOUT_MS = 1_800_000;
const SBOM = 'https://spdx.dev/Document';

const dockerfile = readFileSync(new URL('../../Dockerfile', import.meta.url), 'utf8');
/** The image's variables, less the place of its cache. */
const { XFAM_CACHE_DIR: _cache, ...imageEnv } = Object.fromEntries(
  [...dockerfile.matchAll(/(?<=^ENV\b.* )(\w+)=(\S+)/gm)].map(([, name = '', value]) => [name, value]),
);

Object.assign(process.env, imageEnv);

const { values, positionals: words } = parseArgs({
  options: { 'memory-limit': { type: 'string', default: '384Mi' } },
  allowPositionals: true,
});

const registry = await new TestRegistry().start();
const signer = generateKeyPairSync('ec', { namedCurve: 'P-256' });
const times = <T>(amount: number, make: (index: number) => T) => Array.from({ length: amount }, (_, n) => make(n));

/** `fields` is YAML for the schema of each CRD. */
function crds(amount: number, group: string, tag: string, fields: () => string = () => '', metadata: object = {}) {
  return times(amount, (index) => {
    const plain = crd(`kind${index}s.${group}`);
    const text = JSON.stringify({ ...plain, metadata: { ...plain.metadata, ...metadata } });
    return text.replace('"type":', () => `${fields()}"title":"${tag}","type":`);
  });
}

/** A character beyond Latin-1 doubles the size of a string in memory. */
const prose = (bytes: number) => `€${'x'.repeat(bytes)}`;
const described = (mebibytes: number) => () => `"description":"${prose(mebibytes * MIB)}"${' '.repeat(2 * MIB)},`;
const entries = (amount: number) => Object.fromEntries(times(amount, (n) => [`k${n}`, 'v']));
const packed = (layer: Buffer) => registry.image([registry.base(layer)]);
const safeStart = meta('sample', { spec: { capabilities: ['safe-start'] } });
const packageOf = (documents: string[]) => registry.package(safeStart, ...documents);
const laughs = times(30, (n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`);

const CASES: Readonly<Record<string, Case>> = {
  'one small CRD': { build: (group, tag) => packageOf(crds(1, group, tag)) },
  'a hundred Providers': { packages: 100, build: (group, tag) => packageOf(crds(1, group, tag)) },
  'a thousand Providers': { packages: 1000, build: (group, tag) => packageOf(crds(1, group, tag)) },
  'three clouds, 400 active kinds': { packages: 400, kinds: 1, build: (group, tag) => packageOf(crds(11, group, tag)) },
  'many active kinds': { build: (group, tag) => packageOf(crds(250, group, tag)) },
  '198 MiB in the largest documents': { build: (group, tag) => packageOf(crds(40, group, tag, described(2.95))) },
  'the same in zstd, largest window': {
    async build(group, tag) {
      const input = await tarOf({ 'package.yaml': yamlOf(meta(), ...crds(40, group, tag, described(2.95))) });
      return packed(execFileSync('zstd', ['-c', '--long=25'], { input }));
    },
  },
  'the largest CRDs that etcd takes': { build: (group, tag) => packageOf(crds(15, group, tag, described(1.4))) },
  'documents of the most values': {
    build: (group, tag) => packageOf(crds(5, group, tag, () => `"example":[${'{},'.repeat(240_000)}],`)),
  },
  '16 MiB in large annotations': {
    build: (group, tag) => packageOf(crds(64, group, tag, undefined, { annotations: { note: prose(250_000) } })),
  },
  '16 MiB in small labels': {
    build: (group, tag) => packageOf(crds(160, group, tag, undefined, { labels: entries(8500) })),
  },
  'the most documents, alone': { packages: 1, kinds: 10, build: (group, tag) => packageOf(crds(19_990, group, tag)) },
  'the most documents': { kinds: 10, build: (group, tag) => packageOf(crds(19_990, group, tag)) },
  'random bytes, no cache folder': {
    packages: 1,
    kinds: 10,
    noCacheFolder: true,
    build: (group, tag) =>
      packageOf(crds(80, group, tag, () => `"description":"${randomBytes(0.75 * MIB).toString('base64')}",`)),
  },
  'the largest attestations': { attested: true, build: (group, tag) => packageOf(crds(1, group, tag)) },
  'too many values': { build: (group) => registry.package(`[${group},${'{},'.repeat(MIB)}]`) },
  'a document of 190 MiB': { build: (group) => registry.package(group + 'x'.repeat(190 * MIB)) },
  'a package.yaml of 250 MiB': { packages: 1, build: () => registry.package('#\n'.repeat(125 * MIB)) },
  'aliases of aliases': { build: (group) => registry.package([`a0: &a0 ${group}`, ...laughs].join('\n')) },
  'a gzip bomb of 8 GiB': {
    packages: 1,
    build: async () => packed(Buffer.concat(Array<Buffer>(128).fill(gzipSync(Buffer.alloc(64 * MIB))))),
  },
};

function attest(repository: string, digest: string): void {
  const predicate = times(940_000, (n) => ({ name: `p${n}` }));
  const { envelope } = envelopeOf(signer.privateKey, digest, SBOM, predicate);
  const layer = registry.add(Buffer.from(JSON.stringify(envelope)), 'application/vnd.dsse.envelope.v1+json');
  registry.tags.set(`${repository}:${cosignTag(digest, 'att')}`, registry.image([layer]).digest);
}

async function configure({ kube, namespace }: TestSandbox, { kinds, attested }: Case): Promise<void> {
  if (kinds !== undefined) {
    const type = {
      apiVersion: 'apiextensions.crossplane.io/v1alpha1',
      kind: 'ManagedResourceActivationPolicy',
    } as const;
    const activate = times(kinds, (n) => `kind${n}s.*`);
    await kube.objects(ACTIVATION_POLICIES).create({ ...type, metadata: { name: 'few' }, spec: { activate } });
  }
  if (!attested) return;
  const pem = signer.publicKey.export({ type: 'spki', format: 'pem' }).toString();
  await kube
    .objects(SECRETS)
    .create({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'key', namespace }, data: { pub: btoa(pem) } });
  const authority = {
    name: 'ci',
    key: { secretRef: { name: 'key', key: 'pub' } },
    attestations: [{ name: 'sbom', predicateType: SBOM }],
  };
  const verification = { provider: 'Cosign', cosign: { authorities: [authority] } };
  const config = { apiVersion: 'pkg.crossplane.io/v1beta1', kind: 'ImageConfig', metadata: { name: 'signed' } };
  await kube
    .objects(IMAGE_CONFIGS)
    .create(ImageConfig.parse({ ...config, spec: { matchImages: [{ prefix: registry.host }], verification } }));
}

async function measure(box: TestSandbox, workload: Case): Promise<string[]> {
  const names = times(workload.packages ?? 4, (n) => `p${n}`);
  const packages = packagesIn({ kube: box.kube, registry: registry.host });
  const release = new ChartRelease(box);
  const manager = () => release.pods[0]?.pid ?? 0;
  const args = [
    `--memory-limit=${values['memory-limit']}`,
    '--allow-unlogged-signatures',
    ...(workload.noCacheFolder ? ['--cache-dir='] : []),
  ];

  async function publish(tag: string): Promise<void> {
    for (const name of names) {
      const { digest } = await workload.build(`${name}.acme.io`, tag);
      registry.tags.set(`acme/${name}:${tag}`, digest);
      if (workload.attested) attest(`acme/${name}`, digest);
    }
  }

  /** Waits until every package is ready, or has a problem that is not a matter of time. */
  async function outcome(): Promise<string> {
    const settled = async () => {
      const conditions = (await box.kube.objects(PROVIDERS).list()).map(({ metadata, status }) =>
        status?.conditions?.find((it) => it.type === 'Ready' && it.observedGeneration === metadata.generation),
      );
      const waits = conditions.some((it) => !it || ['Installing', 'RuntimeUnavailable'].includes(it.reason ?? ''));
      // Listing many Providers often would take the CPU from the manager.
      if (waits) return sleep(names.length * 10, undefined);
      const outcomes = [...groupBy(conditions, (it) => it?.reason)].map(([reason, [first, ...others]]) =>
        `${others.length + 1} ${reason} ${first?.message?.replace(/^Cannot load \S+ /, '').slice(0, 70) ?? ''}`.trim(),
      );
      return outcomes.join('; ');
    };
    return until('the packages to settle', settled, TIMEOUT_MS).catch(messageOf);
  }

  await publish('v1');
  await installWithGuard(box, release, `args={${args.join()}}`);
  await until('the manager to start', () => box.kube.objects(LOCKS).get(LOCK_NAME));
  await configure(box, workload);
  const began = performance.now();
  await mapParallel(names, 16, (name) => packages.install(name, 'v1'));
  let result = await outcome();
  const seconds = ((performance.now() - began) / 1000).toFixed(1);
  const installed = [cpuSeconds(manager()).toFixed(1), peakMiB(manager())];
  if (/\d Available/.test(result)) {
    await publish('v2');
    await mapParallel(names, 16, (name) => packages.change(name, 'v2'));
    result = await outcome();
  } else {
    // What failed is tried again.
    await sleep(10_000);
  }
  const later = [cpuSeconds(manager()).toFixed(1), peakMiB(manager())];
  await release.stop();
  await release.start();
  await sleep(20_000);
  return [String(names.length), seconds, ...installed, ...later, peakMiB(manager()), result];
}

const rows = [['', 'PACKAGES', 'INSTALL S', 'CPU S', 'PEAK MIB', 'CPU S LATER', 'MIB LATER', 'AT RESTART', 'OUTCOME']];
for (const [name, workload] of Object.entries(CASES)) {
  if (words.length > 0 && !words.some((word) => name.includes(word))) continue;
  registry.blobs.clear();
  const box = await startTestSandbox({ controllers: true });
  rows.push([name, ...(await measure(box, workload).finally(() => box.stop()))]);
  console.error(rows.at(-1)?.join(' | '));
}
console.log(table(rows));
registry.stop();
