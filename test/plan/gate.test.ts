// `xfam plan` as the gate of a kustomize repository, on a cluster as Crossplane leaves it.
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { marked } from 'marked';
import { parse } from 'yaml';
import { CLUSTER_ROLES, CRDS } from '../../apis/builtin.ts';
import { buildCrd } from '../../apis/definition.ts';
import { FUNCTIONS } from '../../apis/package.ts';
import { FUNCTION_REVISIONS } from '../../apis/revision.ts';
import { COMPOSITIONS, initCrossplane, installAsCrossplane, put } from '../doctor/crossplane.ts';
import { run, XFAM } from '../support/commands.ts';
import { crd, packagesIn } from '../support/packages.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';
import { provider, schemaWith, stream } from './manifests.ts';

const KIND = 'zones.gate.io';

function composition(name, ...fields) {
  const patches = fields.map((field) => ({ fromFieldPath: `spec.${field}` }));
  const input = { resources: [{ base: { apiVersion: 'gate.io/v1', kind: 'Zone' }, patches }] };
  const spec = { pipeline: [{ step: 'one', functionRef: { name: 'render' }, input }] };
  return { apiVersion: 'apiextensions.crossplane.io/v1', kind: 'Composition', metadata: { name }, spec };
}

describe('xfam plan as a merge gate', () => {
  let box: TestSandbox;
  let p, job, kubeconfig;
  const env = () => ({ PATH: `${join(box.dir, 'bin')}:${dirname(box.kubectlPath)}:${process.env.PATH}` });
  const shell = (script, more) => run('bash', ['-ec', script], { cwd: box.dir, env: { ...env(), ...more } });
  const dns = (tag) => provider('dns', p.reference('dns', tag));

  async function save(path, text, mode?) {
    await mkdir(dirname(join(box.dir, path)), { recursive: true });
    await writeFile(join(box.dir, path), text, { mode });
  }

  /** A checkout whose overlay sets the version, and adds `objects`. */
  async function checkOut(folder, tag, ...objects) {
    await save(`${folder}/base/dns.yaml`, stream([dns('v1.0.0')]));
    await save(`${folder}/base/kustomization.yaml`, 'resources: [dns.yaml]\n');
    await save(`${folder}/overlays/prod/more.yaml`, stream(objects));
    const overlay = { resources: ['../../base', 'more.yaml'], patches: [{ patch: JSON.stringify(dns(tag)) }] };
    await save(`${folder}/overlays/prod/kustomization.yaml`, JSON.stringify(overlay));
  }

  /** Runs the manual's step, as the manual's account. */
  async function pullRequest(tag, ...objects) {
    await checkOut('new', tag, ...objects);
    const variables = { ...job.env, PLAN_KUBECONFIG: kubeconfig, XFAM_CACHE_DIR: join(box.dir, 'job-cache') };
    const { code, stderr } = await shell(job.steps.find(({ name }) => name === 'Plan').run, variables);
    expect(stderr).to.equal('');
    return { code, comment: await readFile(join(box.dir, 'plan.md'), 'utf8') };
  }

  before(async () => {
    box = await startTestSandbox({ controllers: true });
    p = packagesIn(box, 'gate');
    await initCrossplane(box);
    for (const { spec, ...definition } of [FUNCTIONS, FUNCTION_REVISIONS].map(buildCrd)) {
      const versions = [...spec.versions, { ...spec.versions[0], name: 'v1beta1', storage: false }];
      await box.kube.objects(CRDS).create({ ...definition, spec: { ...spec, versions } });
    }
    await installAsCrossplane(box, 'gate', 'dns', {
      kinds: [KIND],
      crd: { schema: schemaWith('name', 'region', 'size') },
    });
    await p.keep(KIND, 'v1', { spec: { size: 'L' } });
    await put(box, COMPOSITIONS, { name: 'regional' }, { spec: composition('', 'name', 'region').spec });
    await put(box, COMPOSITIONS, { name: 'global' }, { spec: composition('', 'name').spec });
    const releases = { 'v1.1.0': 'name region size ttl', 'v2.0.0': 'name size', 'v3.0.0': 'name region' };
    for (const [tag, fields] of Object.entries(releases)) {
      await p.publish('dns', tag, [crd(KIND, { schema: schemaWith(...fields.split(' ')) })]);
    }
    const view = { name: 'dns-view', labels: { 'rbac.crossplane.io/aggregate-to-view': 'true' } };
    await put(box, CLUSTER_ROLES, view, { rules: [{ apiGroups: ['gate.io'], resources: ['zones'], verbs: ['list'] }] });

    const page = await readFile(new URL('../../docs/tasks/merge-gate.md', import.meta.url), 'utf8');
    const [, role, binding, workflow] = marked
      .lexer(page)
      .flatMap((token) => (token.type === 'code' ? token.text : []));
    job = parse(workflow).jobs.plan;
    await save('role.yaml', role);
    await save('bin/xfam', `#!/bin/sh\nexec "${process.execPath}" "${XFAM}" "$@"\n`, 0o755);
    const bound = await shell(binding, { KUBECONFIG: box.kubeconfig, KUBECACHEDIR: join(box.dir, 'kubectl-cache') });
    expect(bound.code, bound.stderr).to.equal(0);
    const token = (await box.kubectl(['create', 'token', 'xfam-plan', '-n', box.namespace])).stdout.trim();
    const admin = parse(await readFile(box.kubeconfig, 'utf8'));
    kubeconfig = JSON.stringify({ ...admin, users: admin.users.map(({ name }) => ({ name, user: { token } })) });
    await until(
      'the roles to be gathered',
      async () => (await box.kube.objects(CLUSTER_ROLES).get('xfam-plan-objects')).rules,
    );
    await checkOut('old', 'v1.0.0');
  });
  after(() => box.stop());

  it('passes an ordinary upgrade', async () => {
    const { code, comment } = await pullRequest('v1.1.0');
    expect(comment).to.include('managed by Crossplane').and.include('v1.0.0 → v1.1.0').and.not.include('Warning');
    expect(code).to.equal(0);
  });

  it('stops one that breaks a stored object, and speaks of no hold', async () => {
    const { code, comment } = await pullRequest('v3.0.0');
    expect(comment)
      .to.match(/Breaks.*prune it from Zone precious/)
      .and.not.match(/held|allow-upgrade/i);
    expect(code).to.equal(1);
  });

  it('stops one that breaks a Composition of the cluster or the files, unless the commit mends it', async () => {
    const { code, comment } = await pullRequest('v2.0.0', composition('added', 'region'));
    expect(comment.match(/Composition \w+(?=: it would break. Zone: spec.region is removed)/g)).to.have.members([
      'Composition regional',
      'Composition added',
    ]);
    expect(code).to.equal(1);
    expect((await pullRequest('v2.0.0', composition('regional', 'name'))).code).to.equal(0);
  });

  it('fails the strict on a Composition that cannot be read', async () => {
    const hidden = composition('regional');
    hidden.spec.pipeline[0].input = { source: 'FileSystem' };
    const plan = (level) =>
      box.cli(['plan', '-f', '-', '--fail-on', level], { stdin: stream([dns('v2.0.0'), hidden]) });
    const [lenient, strict] = [await plan('harm'), await plan('warning')];
    expect([lenient.code, strict.code]).to.deep.equal([0, 1]);
    expect(strict.stdout).to.include('Could not check Composition regional');
  });

  it('never passes what it did not render, and leaves out what it is told to', async () => {
    await save('old/base/templates/chart.yaml', 'name: {{ .Values.name }}\n');
    const plan = (...flags) => box.cli(['plan', ...flags], { cwd: box.dir });
    expect((await plan('-f', 'old/overlays')).stderr).to.include('-k old/overlays/prod');
    const listed = await plan('-f', 'old/base', '--exclude', 'templates');
    expect([listed.code, listed.stdout.includes('No changes')]).to.deep.equal([1, false]);
    const plain = await plan('-f', 'old/base', '--exclude', '**/templates/**', '--exclude', 'kustomization.*');
    expect(plain.stdout).to.include('No changes.');
  });

  it('shows no schema change for CRDs that stay the same, with and without MRDs', async () => {
    const schema = { ...schemaWith('size'), required: [], nullable: false };
    const conversion = { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'] } };
    const options = { schema, conversion, versions: ['v1beta1', 'v1'] };
    const files = [];
    for (const [name, shape] of Object.entries({ direct: '2.3', wrapped: 'mrd' })) {
      await installAsCrossplane(box, 'gate', name, { kinds: [`things.${name}.io`], crd: options, shape });
      await p.publish(name, 'v1.0.1', [crd(`things.${name}.io`, options)]);
      files.push(provider(name, p.reference(name, 'v1.0.1')));
    }
    const plan = JSON.parse((await box.cli(['plan', '-f', '-', '-o', 'json'], { stdin: stream(files) })).stdout);
    expect(plan.packages).to.have.length(2);
    expect(plan).to.deep.include({ crds: [], schemaChanges: [], notices: [] });
  });

  it('passes the commit that mends a mistake, and still sees what it prunes', async () => {
    const misspelt = (object) => ({ ...object, spec: { ...object.spec, packagePullPolicyy: 'Always' } });
    await save('wrong.yaml', stream([misspelt(dns('v1.0.0'))]));
    const plan = (...objects) =>
      box.cli(['plan', '-f', '-', '--base', 'wrong.yaml', '--fail-on', 'harm'], {
        stdin: stream(objects),
        cwd: box.dir,
      });
    expect((await plan(dns('v1.0.0'))).code).to.equal(0);
    expect((await plan()).stdout).to.match(/Destroys +dns/);
  });

  it("accepts what Crossplane 1's CRD accepts, with a warning", async () => {
    const legacy = provider('dns', p.reference('dns', 'v1.0.0'), { controllerConfigRef: { name: 'old' } });
    const { code, stdout, stderr } = await box.cli(['plan', '-f', '-'], { stdin: stream([legacy]) });
    expect(stdout, stderr).to.include('only Crossplane 1 accepts');
    expect(code).to.equal(0);
    expect((await box.cli(['plan', '-f', '-', '--offline'], { stdin: stream([legacy]) })).stderr).to.include(
      'doctor --fix',
    );
  });

  it('plans and pins Functions, and shows one that is broken', async () => {
    const digest = await p.publish('render', 'v1.0.0', [], { kind: 'Function' });
    const dependsOn = [{ function: p.source('render'), version: '>=v1' }];
    await p.publish('platform', 'v1.0.0', [], { kind: 'Configuration', spec: { dependsOn } });
    const platform = { ...provider('platform', p.reference('platform', 'v1.0.0')), kind: 'Configuration' };
    const pinned = await box.cli(['plan', '-f', '-', '--pin'], { stdin: stream([platform]) });
    expect(pinned.stdout).to.include('kind: Function').and.include(digest);

    const render = { ...provider('render', p.reference('render', 'v1.0.0')), kind: 'Function' };
    const stdin = stream([{ ...render, apiVersion: 'pkg.crossplane.io/v1beta1' }]);
    expect((await box.cli(['apply', '-f', '-', '--yes', '--no-wait'], { stdin })).stderr).to.include(
      'Function render created',
    );
    const failed = { type: 'Installed', status: 'False', reason: 'UnpackingPackage', message: 'no such image' };
    const conditions = [{ ...failed, lastTransitionTime: '2030-01-01T00:00:00Z' }];
    await box.kube.objects(FUNCTIONS).patch('render', { status: { conditions } }, { subresource: 'status' });
    const status = JSON.parse((await box.cli(['status', '-o', 'json'])).stdout);
    expect(status.packages.find(({ kind }) => kind === 'Function')).to.include({ message: 'no such image' });
    expect(status.ready).to.equal(false);
    expect((await box.cli(['doctor', '--offline'])).stdout).to.include('problem: BrokenFunction');
  });

  it('stops a commit that renames a Function under the Compositions that call it', async () => {
    const called = (name) => ({ ...provider(name, p.reference('render', 'v1.0.0')), kind: 'Function' });
    await checkOut('old', 'v1.0.0', called('render'));
    const { code, comment } = await pullRequest('v1.0.0', called('renderer'));
    expect(comment).to.include('Composition global: it would break. It calls the Function render, which is removed');
    expect(code).to.equal(1);
  });
});
