// The RBAC manager with no package manager beside it, over revisions and CRDs such as Crossplane leaves.
import { expect } from 'chai';
import { loadAll } from 'js-yaml';
import { MRDS } from '../../apis/activation-policy.ts';
import { ALIASES } from '../../apis/alias.ts';
import { CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, CRDS, type ClusterRole } from '../../apis/builtin.ts';
import { XRDS } from '../../apis/installed.ts';
import { referenceTo, type KubeObject, type Resource } from '../../apis/kubernetes.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import { startRbac } from '../../pkg/controller/rbac/index.ts';
import type { FamilyAccess } from '../../pkg/model/rbac/family.ts';
import { revisionRoles } from '../../pkg/model/rbac/revision.ts';
import { accessIn } from '../support/access.ts';
import { crd } from '../support/packages.ts';
import { revisionOf, runtimeConfig } from '../support/runtime.ts';
import { startTestSandbox, until, type TestContext, type TestSandbox } from '../support/sandbox.ts';

describe('the RBAC manager alone', () => {
  let box: TestSandbox;
  let context: TestContext | undefined;
  const can = (account: string, verb: string, kind: string) => accessIn(box)(account, verb, kind);
  const role = (name: string) => box.kube.objects(CLUSTER_ROLES).get(name);

  before(async () => {
    box = await startTestSandbox();
    await box.installCrds();
    await box.kube.objects(RUNTIME_CONFIGS).create(runtimeConfig('default'));
  });
  afterEach(() => context?.stop());
  after(() => box.stop());

  function start(familyAccess: FamilyAccess = 'write') {
    context?.stop();
    context = box.context();
    return startRbac(context, { familyAccess });
  }

  async function define(name: string, owner: KubeObject) {
    await box.kube.objects(CRDS).create({ ...crd(name), metadata: { name, ownerReferences: [referenceTo(owner)] } });
  }

  /** A revision `<pkg>-1` that owns `kinds`. */
  async function member(pkg: string, family: string, kinds: readonly string[], org = 'acme') {
    const options = { family, metadata: { uid: undefined }, spec: { image: `r.example.com/${org}/${pkg}:v1` } };
    const revision = await box.kube.objects(PROVIDER_REVISIONS).create(revisionOf(pkg, options));
    for (const name of kinds) await define(name, revision);
    return revision;
  }

  async function serve({ group, version, kind, plural }: Omit<Resource, 'parse'>) {
    const definition = crd(`${plural}.${group}`, { versions: [version] });
    await box.kube.objects(CRDS).create({ ...definition, spec: { ...definition.spec, names: { plural, kind } } });
  }

  it("takes over Crossplane's roles, the family's first, and then restarts without a write", async () => {
    const kinds = ['configs.took.io', 'buckets.took.io'];
    for (const [index, pkg] of ['config', 's3'].entries()) {
      const revision = await member(pkg, 'took', kinds.slice(index, index + 1));
      const { roles, bindings } = revisionRoles({ revision, kinds, accounts: [`${pkg}-1`] }, box.namespace);
      for (const wide of roles) await box.kube.objects(CLUSTER_ROLES).create(wide);
      for (const binding of bindings) await box.kube.objects(CLUSTER_ROLE_BINDINGS).create(binding);
    }
    const writes = await box.writesDuring(300, async () => {
      await start();
      await until(
        'the roles to shrink',
        async () => !JSON.stringify(await role('crossplane:provider:s3-1:aggregate-to-view')).includes('"configs"'),
      );
    });
    expect(writes.map((write) => write.split(':')[0]).slice(0, 2)).to.eql([
      'create clusterroles xfam',
      'create clusterrolebindings xfam',
    ]);
    expect(writes).to.have.length(10);
    expect(await can('s3-1', 'update', 'configs.took.io')).to.equal(true);
    expect(await box.writesDuring(500, start)).to.eql([]);
  });

  it('adds a member in seven writes, however many CRDs it has, and withdraws it when it goes', async () => {
    const grants = await start();
    const revision = await member('ec2', 'took', []);
    const writes = await box.writesDuring(300, async () => {
      grants.defer(revision);
      for (const kind of ['vpcs', 'subnets', 'routes']) await define(`${kind}.took.io`, revision);
      await until('the watch', async () => (await context?.caches.metadata(CRDS))?.get('routes.took.io'));
      expect(await grants.ensure(revision)).to.include({ ready: true });
    });
    expect(writes).to.have.length(7);
    await until('the grant', () => can('s3-1', 'get', 'routes.took.io'));

    await box.kube.objects(PROVIDER_REVISIONS).delete('ec2-1');
    await until(
      'the withdrawal',
      async () => !(await can('s3-1', 'get', 'routes.took.io')) && !(await can('ec2-1', 'get', 'secrets.')),
    );
    // The binding goes first. A manager that stopped now would leave roles, which the next one takes for restored.
    await until('its roles to go', async () =>
      (await box.kube.objects(CLUSTER_ROLES).list()).every(({ metadata }) => !metadata.name.includes(':ec2-1:')),
    );
  });

  it("repairs an edited role and a rebound binding, and keeps another's label", async () => {
    await start();
    const name = 'crossplane:provider:s3-1:system';
    const { rules } = await until('the role', () => role(name));
    await box.kube.objects(CLUSTER_ROLES).patch(name, { metadata: { labels: { argo: 'x' } }, rules: [] });
    await until('the rules', async () => expect((await role(name))?.rules).to.eql(rules));
    expect((await role(name))?.metadata.labels).to.include({ argo: 'x' });

    context?.stop();
    const bindings = box.kube.objects(CLUSTER_ROLE_BINDINGS);
    const binding = await until('the binding', () => bindings.get(name));
    await bindings.delete(name);
    await bindings.create({
      ...binding,
      metadata: { name },
      roleRef: { apiGroup: '', kind: 'ClusterRole', name: 'view' },
    });
    await start();
    await until('the binding', async () => (await bindings.get(name))?.roleRef.name === name);
  });

  it('says why a stranger is left out, and lets it in under an alias', async () => {
    const stranger = await member('stranger', 'took', ['things.stranger.io'], 'other');
    await (await start()).ensure(stranger);
    expect(context.logged.find(({ revision }) => revision === 'stranger-1')?.why)
      .to.contain('r.example.com/other')
      .and.contain('PackageAlias');
    const spec = { prefixes: ['r.example.com/acme', 'r.example.com/other'] };
    await box.kube
      .objects(ALIASES)
      .create({ apiVersion: 'xfam.dev/v1alpha1', kind: 'PackageAlias', metadata: { name: 'one' }, spec });
    await until('the grant', () => can('stranger-1', 'get', 'configs.took.io'));

    await until(
      'one family role',
      async () =>
        (await box.kube.objects(CLUSTER_ROLES).list({ labelSelector: 'xfam.dev/family-role=took' })).length === 1,
    );
  });

  it('narrows siblings to reads and usages', async () => {
    await member('usages', 'took', ['providerconfigusages.took.io']);
    await start('read');
    await until('the narrowing', async () => !(await can('s3-1', 'update', 'configs.took.io')));
    expect(await can('s3-1', 'watch', 'configs.took.io')).to.equal(true);
    expect(await can('s3-1', 'create', 'providerconfigusages.took.io')).to.equal(true);
    expect(await can('s3-1', 'update', 'buckets.took.io')).to.equal(true);
  });

  it('follows MRDs and XRDs once the cluster serves them', async () => {
    await start();
    await Promise.all([serve(MRDS), serve(XRDS)]);
    const owner = await member('mrd', '', []);
    const metadata = { name: 'things.mrd.io', ownerReferences: [referenceTo(owner, true)] };
    const apiVersion = 'apiextensions.crossplane.io/v1';
    const mrd = await until('MRDs', () =>
      box.kube.objects(MRDS).create({ apiVersion: `${apiVersion}alpha1`, kind: MRDS.kind, metadata }),
    );
    await define('things.mrd.io', mrd);
    const spec = { group: 'xr.io', names: { plural: 'xdbs' }, claimNames: { plural: 'dbs' } };
    await until('XRDs', () =>
      box.kube.objects(XRDS).create({ apiVersion, kind: XRDS.kind, metadata: { name: 'xdbs.xr.io' }, spec }),
    );

    await until('the grant', () => can('mrd-1', 'update', 'things.mrd.io'));
    const composite = (target: string) => role(`crossplane:composite:xdbs.xr.io:aggregate-to-${target}`);
    expect((await until('the last role', () => composite('browse'))).rules?.[0]?.resources).to.eql([
      'xdbs',
      'xdbs/status',
    ]);
    expect((await composite('crossplane'))?.rules?.[1]?.resources).to.eql(['xdbs/finalizers', 'dbs/finalizers']);
    const edit = await composite('edit');
    expect(edit?.rules?.[0]?.resources).to.have.members(['xdbs', 'xdbs/status', 'dbs', 'dbs/status']);
    expect(edit?.metadata.labels).to.have.keys(
      ['edit', 'admin', 'ns-admin', 'ns-edit'].map((to) => `rbac.crossplane.io/aggregate-to-${to}`),
    );
  });

  it('keeps exactly what xfam rbac prints', async () => {
    await start();
    const { stdout, code } = await box.cli(['rbac']);
    expect(code).to.equal(0);
    const printed = (loadAll(stdout) as ClusterRole[]).filter(({ kind }) => kind === 'ClusterRole');
    const live = (await box.kube.objects(CLUSTER_ROLES).list()).filter(({ metadata }) =>
      /^(crossplane|xfam):/.test(metadata.name),
    );
    const summary = ({ metadata, rules }: ClusterRole) => ({ name: metadata.name, rules });
    expect(printed.map(summary)).to.have.deep.members(live.map(summary));
    expect(await box.kubectl(['apply', '--dry-run=server', '-f', '-'], { stdin: stdout })).to.include({ code: 0 });
  });
});
