import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'chai';
import { CRDS, DEPLOYMENTS, SECRETS } from '../../apis/builtin.ts';
import { FAMILIES } from '../../apis/family.ts';
import { GUARD_NAME } from '../../apis/guard.ts';
import { COMPOSITIONS } from '../../apis/installed.ts';
import { isDeleting } from '../../apis/kubernetes.ts';
import { ON_DELETE } from '../../apis/metadata.ts';
import { FUNCTIONS, PROVIDERS } from '../../apis/package.ts';
import { FUNCTION_REVISIONS } from '../../apis/revision.ts';
import { probeGuard } from '../../pkg/cluster/guard.ts';
import { initCrossplane, installAsCrossplane, put } from '../doctor/crossplane.ts';
import { family, provider, stream } from '../plan/manifests.ts';
import { ChartRelease } from '../support/chart.ts';
import { installWithGuard, untilGuardWorks } from '../support/guard.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, until } from '../support/sandbox.ts';

describe('the deletion guard', () => {
  let box, release;
  before(async () => {
    box = await startTestSandbox({ controllers: true });
    release = new ChartRelease(box);
    await installWithGuard(box, release);
  });
  after(() => box.stop());

  /** The refusal's message, or undefined if the object was deleted. */
  const refusal = (resource, name, options) =>
    box.kube
      .metadata(resource)
      .delete(name, options)
      .then(
        () => undefined,
        (error) => error.message,
      );
  const consent = (resource, name, value) =>
    box.kube.metadata(resource).patch(name, { metadata: { annotations: { [ON_DELETE]: value } } });
  const gone = (resource, name) => until(`${name} to go`, async () => !(await box.kube.metadata(resource).get(name)));

  /** A healthy Provider named `org` with one object, once the manager may list that object. */
  async function running(org) {
    const [packages, used] = [packagesIn(box, org), `buckets.${org}.io`];
    await packages.publish(org, 'v1.0.0', [used]);
    await packages.install(org, 'v1.0.0');
    await packages.healthy(org);
    const intact = await packages.keep(used);
    await until('the guard to list the kind', async () => (await refusal(CRDS, used)).includes('precious'));
    return { packages, used, intact };
  }

  it('refuses a Provider and its CRD while they have objects, and no longer', async () => {
    const { used, intact } = await running('plain');
    expect(await refusal(PROVIDERS, 'plain')).to.include(`${used} (1 object: precious)`);
    expect((await box.kubectl(['delete', '--raw', '/apis/pkg.crossplane.io/v1/providers'])).stderr).to.include(used);
    expect(isDeleting(await box.kube.metadata(PROVIDERS).get('plain'))).to.equal(false);
    await intact();

    await box.kube.metadata(resourceNamed(used)).delete('precious');
    expect(await refusal(PROVIDERS, 'plain')).to.equal(undefined);
    await gone(CRDS, used);
  });

  it('lets a Provider go that a renamed copy or another package waits to replace', async () => {
    const { packages, used, intact } = await running('renamed');
    await packages.publish('fork', 'v1.0.0', [used]);
    for (const [old, repository, called] of [
      ['renamed', 'renamed', 'new-name'],
      ['new-name', 'fork', 'fork'],
    ]) {
      await packages.install(repository, 'v1.0.0', { called });
      await until('the deletion to be allowed', async () => (await refusal(PROVIDERS, old)) === undefined);
      await packages.healthy(called);
      await gone(PROVIDERS, old);
    }
    await intact();
  });

  it('lets a family replace a Provider, refuses the family, and carries consent down to the CRDs', async () => {
    const { packages, used, intact } = await running('kin');
    const { uid } = (await box.kube.metadata(PROVIDERS).get('kin')).metadata;
    const spec = { package: packages.source('{service}'), version: 'v1.0.0', services: ['kin'] };
    await box.kube
      .metadata(FAMILIES)
      .create({ apiVersion: 'xfam.dev/v1alpha1', kind: FAMILIES.kind, metadata: { name: 'kin' }, spec });
    await until('the deletion to be allowed', async () => (await refusal(PROVIDERS, 'kin')) === undefined);
    await until(
      'a new Provider',
      async () => ![uid, undefined].includes((await box.kube.metadata(PROVIDERS).get('kin'))?.metadata.uid),
    );
    await packages.healthy('kin');
    await intact();

    await until('the new Provider to be a member', () => refusal(FAMILIES, 'kin', { dryRun: true }));
    expect(await refusal(FAMILIES, 'kin'))
      .to.include(used)
      .and.include('Orphan');
    await consent(FAMILIES, 'kin', 'Delete');
    expect(await refusal(FAMILIES, 'kin')).to.equal(undefined);
    await gone(CRDS, used);
    await gone(FAMILIES, 'kin');
  });

  it('refuses a Composition or a Function that a composite uses, also through a pinned revision', async () => {
    const revisions = { ...COMPOSITIONS, kind: 'CompositionRevision', plural: 'compositionrevisions' };
    for (const { plural, group, kind } of [COMPOSITIONS, revisions, FUNCTIONS, FUNCTION_REVISIONS]) {
      const definition = crd(`${plural}.${group}`);
      await box.kube.metadata(CRDS).create({ ...definition, spec: { ...definition.spec, names: { plural, kind } } });
    }
    const create = (resource, name, spec) =>
      until(`${resource.plural} to be served`, () =>
        box.kube
          .metadata(resource)
          .create({ apiVersion: `${resource.group}/v1`, kind: resource.kind, metadata: { name }, spec }),
      );
    const calling = (name) => ({
      compositeTypeRef: { apiVersion: 'composed.io/v1', kind: 'Bucket' },
      pipeline: [{ step: 'render', functionRef: { name } }],
    });
    const { used } = await running('composed');
    for (const name of ['current', 'pinned', 'spare'])
      await create(FUNCTIONS, name, { package: `r.example.com/${name}:v1` });
    await create(COMPOSITIONS, 'used', calling('current'));
    await create(COMPOSITIONS, 'spare', calling('spare'));
    await create(COMPOSITIONS, 'broken', calling('pruned'));
    await create(revisions, 'used-1', calling('pinned'));
    const crossplane = { compositionRef: { name: 'used' }, compositionRevisionRef: { name: 'used-1' } };
    await create(resourceNamed(used), 'store', { crossplane });

    for (const [resource, name] of [
      [COMPOSITIONS, 'used'],
      [FUNCTIONS, 'current'],
      [FUNCTIONS, 'pinned'],
    ])
      expect(await refusal(resource, name)).to.include(`${used} (1 object: store)`);
    expect([await refusal(FUNCTIONS, 'spare'), await refusal(COMPOSITIONS, 'spare')]).to.deep.equal([
      undefined,
      undefined,
    ]);
  });

  it('accepts Orphan on a package of Crossplane only together with the propagation policy Orphan', async () => {
    await consent(FUNCTIONS, 'current', 'Orphan');
    expect(await refusal(FUNCTIONS, 'current')).to.include('(1 object: store)');
    expect(isDeleting(await box.kube.metadata(FUNCTIONS).delete('current', { propagation: 'Orphan' }))).to.equal(true);
  });

  it('is shown by status and doctor, with what a prune has left behind', async () => {
    const packages = packagesIn(box, 'twin');
    const [clusterScoped, namespaced, configs] = [
      'buckets.s3.twin.io',
      'buckets.s3.m.twin.io',
      'providerconfigs.twin.io',
    ];
    await packages.publish('twin', 'v1.0.0', [clusterScoped, crd(namespaced, { scope: 'Namespaced' }), configs]);
    await packages.install('twin', 'v1.0.0');
    await packages.healthy('twin');
    const metadata = { name: 'logs', annotations: { 'crossplane.io/external-name': 'acme-logs' } };
    await packages.keep(clusterScoped, 'v1', { metadata });
    await box.kube
      .metadata({ ...resourceNamed(namespaced), namespaced: true })
      .create({ apiVersion: 's3.m.twin.io/v1', kind: 'Bucket', metadata: { ...metadata, namespace: 'default' } });
    await packages.keep(configs, 'v1', { metadata: { name: 'default', finalizers: ['in-use.crossplane.io/test'] } });
    await box.kube.metadata(resourceNamed(configs)).delete('default');

    const status = JSON.parse((await box.cli(['status', '--usage', '-o', 'json'])).stdout);
    const { findings } = JSON.parse((await box.cli(['doctor', '--offline', '-o', 'json'])).stdout);
    const expected = ['MissingFunction', 'TerminatingProviderConfig', 'ManagedTwice'];
    expect(status.guard).to.equal('working');
    expect(status.notices.map(({ code }) => code)).to.include.members(expected);
    expect(findings.map(({ code }) => code)).to.include.members([...expected, 'DeletionGuard']);
    expect(findings.find(({ code }) => code === 'ManagedTwice').summary).to.include(
      'default/logs both manage acme-logs',
    );
  });

  it('gets a new certificate when its Secret is emptied', async () => {
    const [secrets, options] = [box.kube.objects(SECRETS), { namespace: box.namespace }];
    await secrets.patch(GUARD_NAME, { data: null }, options);
    await until('a new certificate', async () => (await secrets.get(GUARD_NAME, options)).data);
    await untilGuardWorks(box);
  });

  it("keeps refusing while xfam is down, except with consent and for other people's CRDs", async () => {
    const { used, intact } = await running('down');
    await box.kube.metadata(CRDS).create(crd('widgets.example.org'));
    await release.stop();
    expect((await probeGuard(box.kube)).state).to.equal('failing');

    await consent(CRDS, used, 'Orphan');
    expect(await refusal(CRDS, used)).to.include('failed calling webhook');
    expect(await refusal(PROVIDERS, 'down')).to.include('failed calling webhook');
    await intact();
    await consent(PROVIDERS, 'down', 'Orphan');
    await consent(CRDS, used, 'Delete');
    for (const [resource, name] of [
      [CRDS, 'widgets.example.org'],
      [PROVIDERS, 'down'],
      [CRDS, used],
    ])
      expect(await refusal(resource, name)).to.equal(undefined);

    await release.helm('uninstall', 'xfam');
    expect((await probeGuard(box.kube)).state).to.equal('absent');
  });
});

describe('the deletion guard, beside Crossplane', () => {
  let box;
  before(async () => {
    box = await startTestSandbox({ controllers: true });
    await initCrossplane(box);
    const [labels, containers] = [{ app: 'crossplane' }, [{ name: 'crossplane', image: 'crossplane:v2.1.0' }]];
    const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } };
    await put(box, DEPLOYMENTS, { name: 'crossplane' }, { spec });
    await installAsCrossplane(box, 'acme', 'sns', { kinds: ['topics.sns.acme.io'] });
    await installWithGuard(box, new ChartRelease(box), 'besideCrossplane=true');
  });
  after(() => box.stop());

  it("keeps Crossplane's empty Provider when Flux replaces it by its family, as the plan says", async () => {
    const providers = box.kube.objects(PROVIDERS);
    const labels = { 'kustomize.toolkit.fluxcd.io/name': 'platform' };
    const { spec } = await providers.patch('sns', { metadata: { labels } });
    const replacement = family('acme', {
      package: packagesIn(box).source('{service}'),
      version: spec.package.split(':').at(-1),
      services: ['sns'],
    });
    const base = join(box.dir, 'base.yaml');
    await writeFile(base, stream([provider('sns', spec.package)]));
    const { stdout } = await box.cli(['plan', '-f', '-', '--base', base, '-o', 'json'], {
      stdin: stream([replacement]),
    });
    expect(JSON.parse(stdout)).to.deep.include({ harmful: false, packages: [], crds: [], pods: [] });
    expect(stdout).to.include('The deletion guard refuses the prune');

    await box.kube.objects(FAMILIES).create(replacement);
    expect(await providers.delete('sns').catch(String)).to.include('stays, as a member of ProviderFamily acme');
    expect((await providers.get('sns')).metadata.labels ?? {}).to.not.include(labels);
  });
});
