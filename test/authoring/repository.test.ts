// Builds from a repository that is laid out as upjet's are.
import { symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'chai';
import { dump, loadAll } from 'js-yaml';
import { xfam } from '../support/commands.ts';
import { crd } from '../support/packages.ts';
import { crane, crdText, family, metaOf, packageText, refusal, savedImage } from './support.ts';
import { startRegistry, writeFiles, type Registry } from './support.ts';

const HEAD = { apiVersion: 'family.xfam.dev/v1alpha1', kind: 'Family', version: 'v1.0.0' };
const IGNORE = 'kustomize/*,crds/kustomization.yaml';
const example = (group: string, kind: string) => dump({ apiVersion: `${group}/v1`, kind });

describe('xfam family, in a repository', () => {
  let registry: Registry;
  let cwd: string;
  const at = (path: string) => `${registry.host}/${path}:v1.0.0`;
  const kindsIn = async (reference: string, role?: string) =>
    (loadAll(await packageText(reference, role)) as { kind: string }[]).map(({ kind }) => kind);

  before(async () => {
    registry = await startRegistry();
    const buckets = crd('buckets.s3.x.io', { versions: ['v1', 'v2'] });
    Object.assign(buckets.spec.versions[0] ?? {}, { schema: { openAPIV3Schema: { type: 'object' } } });
    cwd = await writeFiles(join(registry.dir, 'repository'), {
      'package/crossplane.yaml': dump({
        apiVersion: 'meta.pkg.crossplane.io/v1',
        kind: 'Provider',
        metadata: { name: 'x' },
      }),
      'package/renovate.json': '{}',
      'package/kustomize/webhook.yaml': 'spec: {conversion: {strategy: Webhook}}',
      'package/crds/config.yaml': crdText('providerconfigs.x.io'),
      'package/crds/ec2/vpcs.yaml': crdText('vpcs.ec2.x.io'),
      'package/crds/s3.yaml': dump(buckets),
      'examples/ec2/vpc.yaml': example('ec2.x.io', 'Vpc'),
      'examples/s3/bucket.yaml': `${example('s3.x.io', 'Bucket')}---\n${example('core', 'Secret')}`,
      'examples/template.yaml': '{{ if }}: [',
    });
    for (const service of ['config', 'ec2', 's3']) {
      for (const architecture of ['amd64', 'arm64']) {
        await writeFiles(cwd, {
          [`${service}-${architecture}.tar`]: await savedImage(architecture, `#!${service} ${architecture}`),
        });
      }
    }
  });
  after(() => registry.stop());

  it('ignores by wildcard, refuses versions with no conversion, and warns of a pattern that matches nothing', async () => {
    const flags = ['--to', at('a/x'), '--no-runtime', '--ignore', `${IGNORE},crds/e*,crds/[c-d]onfig.yam?`];
    const build = (...more) => xfam(['family', 'build', '-f', 'package', ...flags, ...more], { cwd });
    expect((await build()).stderr).to.include('error: buckets.s3.x.io has no conversion webhook');
    const { code, stderr } = await build('--conversion-webhook');
    expect(code, stderr).to.equal(0);
    const warnings = stderr.split('\n').filter((line) => line.startsWith('warning'));
    expect(warnings.join()).to.match(/"crds\/e\*".*template\.yaml is left out.*nothing answers the conversion webhook/);
    expect(warnings).to.have.length(3);
    expect(await kindsIn(at('a/x'))).to.have.length(3);
    expect(await kindsIn(at('a/x'), 'upbound')).to.deep.equal(['Vpc', 'Bucket', 'Secret']);

    await family(['split', at('a/x'), '--to', at('a/provider-x-{service}'), '--no-runtime']);
    expect(await kindsIn(at('a/provider-x-s3'), 'upbound')).to.deep.equal(['Bucket', 'Secret']);
  });

  it('builds a family with its webhook, examples, metadata, pin, and a tarball for each platform', async () => {
    const file = {
      ...HEAD,
      package: `${registry.host}/b/provider-x-{service}`,
      source: { path: 'package/crds' },
      conversionWebhook: true,
      configConstraint: 'exact',
      runtime: { files: ['{service}-amd64.tar', '{service}-arm64.tar'] },
      meta: { annotations: { title: 'X ({service})', owner: 'all' } },
      serviceMeta: { s3: { annotations: { owner: 'storage' } } },
    };
    await family(['build', '-f', '-'], { cwd, stdin: dump(file) });
    const s3 = at('b/provider-x-s3');
    await crane('validate', '--remote', s3);
    expect(await crane('export', '--platform', 'linux/arm64', s3, '-')).to.contain('#!s3 arm64');
    expect(await metaOf(s3))
      .to.deep.nested.include({ 'metadata.annotations': { title: 'X (s3)', owner: 'storage' } })
      .and.deep.nested.include({
        'spec.dependsOn': [{ provider: `${registry.host}/b/provider-family-x`, version: 'v1.0.0' }],
      });
    expect(loadAll(await packageText(s3))[1]).to.nested.include({ 'spec.conversion.strategy': 'Webhook' });
    expect(await kindsIn(at('b/provider-x-ec2'), 'upbound')).to.deep.equal(['Vpc']);

    await symlink(join(cwd, 's3-amd64.tar'), join(cwd, 'package/s3.tar'));
    const linked = { ...file, source: { path: 'crds' }, runtime: { files: ['{service}.tar'] } };
    await writeFiles(cwd, { 'package/.linked.yaml': dump(linked) });
    expect(await refusal(['build', '-f', join(cwd, 'package/.linked.yaml')])).to.contain('leads out of');
  });

  it('writes a file for each platform, and pushes those as it would have published the package', async () => {
    const file = { ...HEAD, package: `${registry.host}/c/x`, source: { path: 'package', ignore: ['kustomize/*'] } };
    await writeFiles(cwd, { 'family.yaml': dump({ ...file, conversionWebhook: true }) });
    const [amd, layout, out] = [join(cwd, 's3-amd64.tar'), join(cwd, 'arm64'), join(cwd, 'out')];
    await crane('push', join(cwd, 's3-arm64.tar'), at('runtimes/arm'));
    await crane('pull', '--format', 'oci', at('runtimes/arm'), layout);
    const build = ['build', '-f', cwd, '--runtime', amd, '--runtime'];

    const files = (await family([...build, layout, '--xpkg', out])).files.map((it: { file: string }) => it.file);
    expect(files).to.deep.equal(['amd64', 'arm64'].map((it) => join(out, `linux_${it}/x-v1.0.0.xpkg`)));
    await crane('validate', '--tarball', files[1]);
    const { packages } = await family(['push', ...files.toReversed(), '--to', at('c/x')]);
    expect(packages[0]).to.deep.include({ crds: 3, platforms: ['linux/amd64', 'linux/arm64'] });
    expect((await family([...build, layout])).packages[0].change).to.equal('unchanged');

    expect(await refusal([...build, join(cwd, 'ec2-amd64.tar')])).to.contain('are both for linux/amd64');
    expect(await refusal([...build, 'absent.tar'])).to.contain('nothing is at absent.tar');
    await family(['build', '-f', cwd, '--runtime', amd, '--ignore', 'crds/s3.yaml', '--xpkg', join(out, 'other.xpkg')]);
    expect(await refusal(['push', files[1], join(out, 'other.xpkg'), '--to', at('c/y')])).to.contain(
      'different packages',
    );
  });

  it('publishes nothing if a CRD could not be installed', async () => {
    const folder = await writeFiles(join(registry.dir, 'invalid'), {
      'a.yaml': dump(crd('as.a.x.io', { schema: { type: 'object', properties: { size: {} } } })),
      'b.yaml': crdText('bs.b.x.io'),
    });
    const split = ['split', folder, '--to', at('d/provider-x-{service}'), '--no-runtime'];
    expect(await refusal(split)).to.match(/as\.a\.x\.io \(.*a\.yaml:1\): in v1, size has no type/);
    expect(await crane('catalog', registry.host)).not.to.match(/^d\//m);
  });
});
