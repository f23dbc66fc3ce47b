import { readFile, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'chai';
import { crane, crdText, family, metaOf, packageText, pushLayers, refusal } from './support.ts';
import { startProxy, startRegistry, writeFiles, type Registry } from './support.ts';

const CRDS = {
  config: ['providerconfigs.x.io', 'providerconfigs.x.m.io'],
  ec2: ['instances.ec2.x.io', 'vpcs.ec2.x.io', 'vpcs.ec2.x.m.io'],
  s3: ['buckets.s3.x.io'],
};
const META = `apiVersion: meta.pkg.crossplane.io/v1
kind: Provider
metadata: {name: provider-x, annotations: {meta.crossplane.io/license: MIT}}
spec: {capabilities: [safe-start], controller: {image: r.io/x/controller}}
`;
const [AMD, ARM] = ['linux/amd64', 'linux/arm64'];
const PROGRAM = 'usr/local/bin/provider';

describe('xfam family split, build and bundle', () => {
  let registry: Registry;
  let [folder, monolith, base] = ['', '', ''];
  const to = (org: string, host = registry.host) => `${host}/${org}/provider-x-{service}:v1.0.0`;
  const member = (org: string, service: string) =>
    service === 'config' ? `${registry.host}/${org}/provider-family-x:v1.0.0` : to(org).replace('{service}', service);
  const digestsOf = ({ packages }: { packages: { digest: string }[] }) => packages.map(({ digest }) => digest);
  const binariesIn = (name: string, content: (path: string) => string) => {
    const paths = ['linux_amd64', 'linux_arm64'].flatMap((it) =>
      [...Object.keys(CRDS), 'ec2-core'].map((service) => `${it}/${service}`),
    );
    return writeFiles(join(registry.dir, name), Object.fromEntries(paths.map((path) => [path, content(path)])));
  };

  before(async () => {
    registry = await startRegistry();
    const names = Object.values(CRDS).flat();
    const files = Object.fromEntries(names.map((name) => [`crds/${name}.yaml`, `---\n${crdText(name)}`]));
    folder = await writeFiles(join(registry.dir, 'x'), {
      ...files,
      'crossplane.yaml': META,
      'examples/a.yaml': 'a: b',
    });

    [monolith, base] = [`${registry.host}/old/provider-x:v0.9.0`, `${registry.host}/base/static:v1`];
    const stream = [META, ...names.toReversed().map(crdText)].join('---\n');
    await pushLayers(registry.dir, monolith, AMD, { [PROGRAM]: '#!all controllers' }, { 'package.yaml': stream });
    await pushLayers(registry.dir, `${base}-amd`, AMD, { 'etc/amd': '' });
    await pushLayers(registry.dir, `${base}-arm`, ARM, { 'etc/arm': '' });
    await crane('index', 'append', '-m', `${base}-amd`, '-m', `${base}-arm`, '-t', base);
  });
  after(() => registry.stop());

  it('puts every CRD in one package, byte for byte, with the label and the dependencies', async () => {
    await family(['split', monolith, '--to', to('a'), '--no-runtime', '--core', 'ec2=vpcs']);
    const expected = { ...CRDS, ec2: CRDS.ec2.slice(0, 1), 'ec2-core': CRDS.ec2.slice(1) };
    for (const [service, names] of Object.entries(expected)) {
      const documents = (await packageText(member('a', service))).split(/^---\n/m).slice(2);
      expect(documents).to.deep.equal(names.map(crdText));
      await crane('validate', '--remote', member('a', service));
    }
    const needs = ['provider-family-x', 'provider-x-ec2-core'].map((name) => `${registry.host}/a/${name}`);
    expect(await metaOf(member('a', 'ec2'))).to.deep.include({
      metadata: {
        name: 'provider-x-ec2',
        labels: { 'pkg.crossplane.io/provider-family': 'provider-family-x' },
        annotations: { 'meta.crossplane.io/license': 'MIT', 'xfam.dev/runtime': 'none' },
      },
      spec: { capabilities: ['safe-start'], dependsOn: needs.map((provider) => ({ provider, version: '>=v1.0.0' })) },
    });
  });

  it('gives the same digests from a package, an .xpkg file, a folder and a family file, and in a layout', async () => {
    const [xpkg, layout] = [join(registry.dir, 'x.xpkg'), join(registry.dir, 'layout')];
    await crane('pull', monolith, xpkg);
    const file = { apiVersion: 'family.xfam.dev/v1alpha1', kind: 'Family', package: to('b').replace(':v1.0.0', '') };
    const stdin = JSON.stringify({ ...file, version: 'v1.0.0', source: { path: 'x' }, runtime: { none: true } });
    const first = digestsOf(await family(['split', monolith, '--to', to('b'), '--no-runtime']));
    const others = [
      await family(['split', xpkg, '--to', to('b'), '--no-runtime']),
      await family(['split', folder, '--to', to('b'), '--no-runtime', '--layout', layout]),
      await family(['build', '-f', '-'], { stdin, cwd: registry.dir }),
    ];
    for (const other of others) expect(digestsOf(other)).to.deep.equal(first);
    expect(digestsOf({ packages: JSON.parse(await readFile(join(layout, 'index.json'), 'utf8')).manifests })).to.eql(
      first,
    );
  });

  it('lays each binary on the base for every platform, and takes such images as runtimes', async () => {
    const binaries = await binariesIn('bin', (path) => `#!${path}`);
    await family(['split', monolith, '--to', to('c'), '--binaries', binaries, '--base', base]);
    await family(['split', monolith, '--to', to('d'), '--runtime', to('c'), '--services', 's3']);
    for (const reference of [member('c', 's3'), member('d', 's3')]) {
      await crane('validate', '--remote', reference);
      const files = await crane('export', '--platform', ARM, reference, '-');
      expect(files).to.contain('#!linux_arm64/s3').and.contain('etc/arm').and.not.contain('all controllers');
      expect(JSON.parse(await crane('config', reference)).config.Entrypoint).to.deep.equal([`/${PROGRAM}`]);
      expect(await packageText(reference)).not.to.contain('xfam.dev/runtime');
    }
    expect(await crane('export', member('d', 'config'), '-')).to.contain('#!linux_amd64/config');
  });

  it('refuses shared and incomplete runtimes, and pushes nothing', async () => {
    const split = (...flags: string[]) => ['split', monolith, '--to', to('e'), ...flags];
    const laid = async (name: string, content: (path: string) => string, on = base) =>
      refusal(split('--binaries', await binariesIn(name, content), '--base', on));
    expect(await refusal(split(), 2))
      .to.contain('crash')
      .and.contain('--no-runtime');
    expect(await refusal(split('--runtime', monolith), 2)).to.contain('needs {service}');
    expect(await laid('copy', (it) => (it.endsWith('s3') ? '#!all controllers' : it))).to.contain(
      "s3 is the monolith's",
    );
    expect(await laid('same', () => '#!one')).to.contain('config, ec2 and s3 have the same runtime');
    expect(await laid('narrow', String, `${base}-amd`)).to.contain(`lacks ${ARM}`);

    const runtime = (service: string) => `${registry.host}/runtimes/${service}:v1.0.0`;
    await crane('copy', base, runtime('config'));
    await crane('copy', monolith, runtime('s3'));
    const flags = ['--runtime', runtime('{service}'), '--services', 's3'];
    expect(await refusal(split(...flags))).to.contain(`s3 lacks ${ARM}`);
    expect(await refusal(split(...flags, '--platform', AMD))).to.contain("s3 is the monolith's own");
    expect(await crane('catalog', registry.host)).not.to.match(/^e\//m);
  });

  it('tags last, config provider first, sends shared layers once, resumes, and guards tags', async () => {
    const proxy = await startProxy(registry);
    try {
      const binaries = await binariesIn('bin', (path) => `#!${path}`);
      const args = ['split', folder, '--to', to('f', proxy.host), '--binaries', binaries, '--base', base];
      const written = (kind: string) => proxy.writes.filter((write) => write.startsWith(kind));
      proxy.refuse = (write) => write.startsWith('manifest f/provider-x-s3');
      expect(await refusal(args)).to.contain('Cannot push');
      expect(written('tag')).to.deep.equal([]);

      proxy.refuse = () => false;
      await family(args);
      const tags = ['family-x', 'x-ec2', 'x-s3'].map((name) => `tag f/provider-${name} v1.0.0`);
      expect(proxy.writes.slice(-3)).to.deep.equal(tags);
      expect(new Set(written('blob').map((write) => write.split(' ')[2])).size).to.equal(written('blob').length);
      expect(written('mount')).to.have.length(4);

      proxy.writes.length = 0;
      await family(args);
      expect(await refusal([...args, '--core', 'ec2=vpcs'])).to.contain('provider-x-ec2:v1.0.0 already has other');
      await family([...args, '--core', 'ec2=vpcs', '--overwrite', '--dry-run']);
      expect(proxy.writes).to.deep.equal([]);
      await family([...args, '--core', 'ec2=vpcs', '--overwrite']);
      expect(written('tag')).to.deep.equal(['tag f/provider-x-ec2-core v1.0.0', 'tag f/provider-x-ec2 v1.0.0']);
    } finally {
      proxy.stop();
    }
  });

  it('names the file and line of bad input, and follows no link out of a folder', async () => {
    const split = async (name: string, files: Record<string, string>) =>
      refusal(['split', await writeFiles(join(registry.dir, name), files), '--to', to('g'), '--no-runtime']);
    const text = crdText('as.a.x.io');
    expect(await split('broken', { 'a.yaml': text.replace('served:', '\tserved:') })).to.match(/a\.yaml.* line \d+/);
    expect(await split('twice', { 'a.yaml': text, 'b.yaml': `${text}# b\n` })).to.match(/a\.yaml:1 and .*b\.yaml:1/);
    await symlink(folder, join(registry.dir, 'twice/out'));
    expect(await split('twice', {})).to.contain('leads out of');
  });

  it('builds one package from a folder with crossplane.yaml', async () => {
    const reference = `${registry.host}/h/provider-x:v1.0.0`;
    expect(await refusal(['build', '-f', folder, '--to', reference], 2)).to.contain('needs a runtime');
    const { packages } = await family(['build', '-f', folder, '--to', reference, '--runtime', base]);
    expect(packages[0]).to.deep.include({ crds: 6, platforms: [AMD, ARM] });
    await crane('validate', '--remote', reference);

    const misspelt = await writeFiles(join(registry.dir, 'typo'), {
      'crossplane.yaml': META.replace('capab', 'capib'),
    });
    expect(await refusal(['build', '-f', misspelt, '--to', reference])).to.match(/crossplane\.yaml:4.*"capabilities"/);
  });

  it('bundles services that exist', async () => {
    await family(['split', folder, '--to', to('i'), '--no-runtime']);
    const bundle = (services: string) => ['bundle', to('i'), '--services', services, '--to', member('i', 'all')];
    expect(await refusal(bundle('s3,rds'))).to.contain(`There is no ${member('i', 'rds')}`);
    await family(bundle('s3,ec2'));
    const dependsOn = ['ec2', 's3'].map((it) => ({
      provider: `${registry.host}/i/provider-x-${it}`,
      version: 'v1.0.0',
    }));
    expect(await metaOf(member('i', 'all'))).to.deep.include({
      metadata: { name: 'provider-x-all', annotations: { 'xfam.dev/runtime': 'none' } },
      spec: { dependsOn },
    });
  });
});
