// `npm run release`: publishes the image and the chart, and writes the npm tarball, the SBOM and signed checksums.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { Command, Option } from 'commander';
import { VERSION } from '../../apis/version.ts';
import { openRegistry, withRegistryFlags, type RegistryFlags } from '../../cmd/shared/registry.ts';
import { publish } from '../../pkg/client/oci/publish.ts';
import { RegistryTarget } from '../../pkg/client/oci/push.ts';
import { formatReference, hasRegistry, parseReference } from '../../pkg/client/oci/reference.ts';
import { Spool } from '../../pkg/client/oci/spool.ts';
import { BASE_IMAGE, buildChart, buildImage, readBaseImages } from '../../pkg/command/install/artifacts.ts';
import { findPackageRoot } from '../../pkg/command/install/image-files.ts';
import { findTools } from '../../pkg/command/sandbox/tools.ts';
import { messageOf, UserError } from '../../pkg/util/errors.ts';
import { buildSbom } from './sbom.ts';

const PLATFORMS = ['linux/amd64', 'linux/arm64'];

interface ReleaseFlags extends RegistryFlags {
  readonly registry: string;
  readonly baseImage: string;
  readonly key?: string;
  readonly keyless?: boolean;
  readonly out: string;
  readonly overwrite?: boolean;
}

function run(program: string, args: readonly string[], env: NodeJS.ProcessEnv = process.env): void {
  const { status, error } = spawnSync(program, args, { env, stdio: ['inherit', process.stderr, 'inherit'] });
  if (status !== 0) throw new UserError(`${program} ${args[0]} failed. ${error?.message ?? 'Its output is above.'}`);
}

/** Pushes the image and the chart, and writes the chart's archive. Returns their references, with digests. */
async function pushArtifacts(root: string, flags: ReleaseFlags) {
  const registries = await openRegistry(flags);
  const baseReference = parseReference(flags.baseImage);
  const baseDigest = await registries
    .repository(baseReference)
    .resolve(baseReference.digest ?? baseReference.tag ?? 'latest');
  const base = { ...baseReference, digest: baseDigest };
  const allBases = await readBaseImages(registries, base);
  const bases = PLATFORMS.map((platform) => {
    const found = allBases.find((image) => image.platform === platform);
    if (!found) throw new UserError(`${flags.baseImage} has no image for ${platform}. Choose another --base-image.`);
    return found;
  });
  return Spool.during(async (spool) => {
    const reference = (path: string) => parseReference(`${flags.registry}/${path}:${VERSION}`);
    const image = { reference: reference('xfam'), artifact: await buildImage(root, bases, spool) };
    const pinned = { repository: `${flags.registry}/xfam`, digest: image.artifact.digest };
    const chart = { reference: reference('charts/xfam'), artifact: await buildChart(root, spool, pinned) };
    await publish(new RegistryTarget(registries), [image, chart], { ...flags, progress: console.error });
    const archive = chart.artifact.blobs.at(-1);
    if (archive) writeFileSync(join(flags.out, `xfam-chart-${VERSION}.tgz`), await buffer(archive.open()));
    const withDigest = (it: typeof image) => formatReference({ ...it.reference, digest: it.artifact.digest });
    return { base: formatReference(base), image: withDigest(image), chart: withDigest(chart) };
  });
}

/** With a key, nothing is sent to Sigstore: a private registry's names must not reach a public log. */
function signingFlags({ key, out }: ReleaseFlags): string[] {
  if (!key) return ['--yes'];
  // Given an empty trusted root, cosign does not download the public one.
  const emptyRoot = join(out, '.trusted-root.json');
  writeFileSync(emptyRoot, '{"mediaType":"application/vnd.dev.sigstore.trustedroot+json;version=0.1"}');
  return ['--yes', '--key', key, '--use-signing-config=false', '--tlog-upload=false', '--trusted-root', emptyRoot];
}

async function release(flags: ReleaseFlags): Promise<void> {
  const { registry, out, caBundlePath } = flags;
  if (!hasRegistry(`${registry}/xfam`))
    throw new UserError('--registry takes a host and a path, such as registry.example.com/platform.');
  if (!flags.key && !flags.keyless) throw new UserError('Give --key with a cosign key, or --keyless.');
  const root = findPackageRoot();
  const { cosign } = await findTools(['cosign'], process.env, console.error);
  mkdirSync(out, { recursive: true });
  const { base, image, chart } = await pushArtifacts(root, flags);

  run('npm', ['pack', root, '--ignore-scripts', '--loglevel=warn', '--pack-destination', out]);
  const sbom = `xfam-${VERSION}.cdx.json`;
  writeFileSync(join(out, sbom), `${JSON.stringify(buildSbom(root, base), undefined, 2)}\n`);
  writeFileSync(join(out, 'references.txt'), `${image}\n${chart}\n`);
  const files = [`xfam-${VERSION}.tgz`, `xfam-chart-${VERSION}.tgz`, sbom, 'references.txt'];
  const checksum = (name: string) =>
    createHash('sha256')
      .update(readFileSync(join(out, name)))
      .digest('hex');
  const checksums = join(out, 'SHA256SUMS');
  writeFileSync(checksums, files.map((name) => `${checksum(name)}  ${name}\n`).join(''));

  const signing = signingFlags(flags);
  const trust = caBundlePath ? ['--registry-cacert', caBundlePath] : [];
  run(cosign, ['sign', ...signing, ...trust, image, chart]);
  run(cosign, ['attest', ...signing, ...trust, '--type', 'cyclonedx', '--predicate', join(out, sbom), image]);
  run(cosign, ['sign-blob', ...signing, '--bundle', `${checksums}.sigstore.json`, checksums]);
  console.log(`Image: ${image}\nChart: oci://${chart}\nFiles: ${resolve(out)}`);
}

const command = new Command('npm run release --')
  .requiredOption(
    '--registry <host/path>',
    'the image goes to <host/path>/xfam, and the chart to <host/path>/charts/xfam',
  )
  .option('--base-image <image>', 'the Node.js image to build on', BASE_IMAGE)
  .option('--key <key>', 'the cosign key to sign with: a file or a KMS URI')
  .addOption(new Option('--keyless', "sign through Sigstore's public services").conflicts('key'))
  .option('--out <folder>', 'where to write the files', 'release')
  .option('--overwrite', 'replace an image or chart of this version that has other content')
  .action(release);

await withRegistryFlags(command)
  .parseAsync()
  .catch((error: unknown) => {
    console.error(`error: ${messageOf(error)}`);
    process.exitCode = 1;
  });
